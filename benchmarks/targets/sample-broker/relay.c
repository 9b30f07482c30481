#include "relay.h"

#include <stdlib.h>
#include <string.h>

#define TOPICS 8
#define FIRST_CAPACITY 4
#define LABEL_SIZE 16
#define FRAME_OVERHEAD 7

enum command { OPEN = 1, CLOSE, PUBLISH, DELIVER, RESIZE, FORWARD, RETAIN, RECALL, LABEL };

struct message {
    unsigned holders;
    size_t size;
    uint8_t bytes[];
};

struct topic {
    struct message **queue;
    unsigned capacity, head, waiting;
    struct message *retained;
    struct topic *forward;
    char label[LABEL_SIZE];
};

struct broker {
    struct topic *topics[TOPICS];
    uint32_t link;
    long delivered;
};

static void release(struct message *message) {
    if (message && --message->holders == 0)
        free(message);
}

static struct message *take(struct topic *topic) {
    struct message *message = topic->queue[topic->head];
    topic->head = (topic->head + 1) % topic->capacity;
    topic->waiting--;
    return message;
}

/* A full queue drops its oldest message. */
static void enqueue(struct topic *topic, struct message *message) {
    message->holders++;
    if (topic->waiting == topic->capacity)
        release(take(topic));
    topic->queue[(topic->head + topic->waiting++) % topic->capacity] = message;
}

static struct topic *open_topic(void) {
    struct topic *topic = calloc(1, sizeof *topic);
    if (topic && (topic->queue = calloc(FIRST_CAPACITY, sizeof *topic->queue))) {
        topic->capacity = FIRST_CAPACITY;
        return topic;
    }
    free(topic);
    return NULL;
}

static void close_topic(struct broker *broker, unsigned number) {
    struct topic *topic = broker->topics[number];
    broker->topics[number] = NULL;
    for (unsigned i = 0; i < TOPICS; i++) {
        if (broker->topics[i] && broker->topics[i]->forward == topic) {
            broker->topics[i]->forward = NULL;
            break;
        }
    }
    while (topic->waiting)
        release(take(topic));
    release(topic->retained);
    free(topic->queue);
    free(topic);
}

static void publish(struct topic *topic, const uint8_t *body, size_t length) {
    struct message *message = malloc(sizeof *message + length);
    if (!message)
        return;
    message->holders = 0;
    message->size = length;
    memcpy(message->bytes, body, length);
    enqueue(topic, message);
    if (topic->forward)
        enqueue(topic->forward, message);
}

static void deliver(struct broker *broker, struct topic *topic, unsigned most) {
    for (; most > 0 && topic->waiting; most--) {
        struct message *message = take(topic);
        broker->delivered += (long)message->size;
        release(message);
    }
}

static void resize(struct topic *topic, unsigned capacity) {
    struct message **queue = capacity ? calloc(capacity, sizeof *queue) : NULL;
    if (!queue)
        return;
    while (topic->waiting > capacity)
        release(take(topic));
    for (unsigned i = 0; i < topic->waiting; i++)
        queue[i] = topic->queue[(topic->head + i) % topic->capacity];
    if (topic->waiting)
        topic->head = 0;
    free(topic->queue);
    topic->queue = queue;
    topic->capacity = capacity;
}

/* Keeps the newest message for subscribers who come later. */
static void retain(struct topic *topic) {
    if (!topic->waiting)
        return;
    struct message *newest = topic->queue[(topic->head + topic->waiting - 1) % topic->capacity];
    release(topic->retained);
    topic->retained = newest;
    newest->holders++;
}

static void set_label(struct topic *topic, const uint8_t *body, size_t length) {
    size_t used = 0;
    for (size_t i = 0; i < length && used < LABEL_SIZE - 2; i++) {
        if (body[i] == '"')
            topic->label[used++] = '\\';
        topic->label[used++] = (char)body[i];
    }
    topic->label[used] = '\0';
}

static void obey(struct broker *broker, uint8_t command, unsigned number, const uint8_t *body, size_t length) {
    struct topic *topic = broker->topics[number];
    unsigned argument = length ? body[0] : 0;
    if (!topic) {
        if (command == OPEN)
            broker->topics[number] = open_topic();
        return;
    }
    switch (command) {
    case CLOSE:
        close_topic(broker, number);
        break;
    case PUBLISH:
        publish(topic, body, length);
        break;
    case DELIVER:
        deliver(broker, topic, argument);
        break;
    case RESIZE:
        resize(topic, argument);
        break;
    case FORWARD:
        topic->forward = argument < TOPICS && argument != number ? broker->topics[argument] : NULL;
        break;
    case RETAIN:
        retain(topic);
        break;
    case RECALL:
        if (topic->retained)
            enqueue(topic, topic->retained);
        break;
    case LABEL:
        set_label(topic, body, length);
        break;
    }
}

static int follows(struct broker *broker, const uint8_t *frame, size_t length) {
    uint8_t difference = 0;
    for (size_t i = 0; i < length; i++)
        broker->link = (broker->link << 5 | broker->link >> 27) * 0x9E3779B1u + frame[i];
    for (int i = 0; i < 4; i++)
        difference |= frame[length + i] ^ (uint8_t)(broker->link >> 8 * i);
    return !difference;
}

long relay_replay(const uint8_t *data, size_t size) {
    if (size < 4 || memcmp(data, "RLAY", 4) != 0)
        return -1;
    struct broker broker = {.link = 0x524C4159u};
    for (size_t at = 4; size - at >= FRAME_OVERHEAD; at += FRAME_OVERHEAD + data[at + 2]) {
        size_t length = data[at + 2];
        if (length > size - at - FRAME_OVERHEAD || !follows(&broker, data + at, 3 + length))
            break;
        obey(&broker, data[at], data[at + 1] % TOPICS, data + at + 3, length);
    }
    for (unsigned i = 0; i < TOPICS; i++)
        if (broker.topics[i])
            close_topic(&broker, i);
    return broker.delivered;
}
