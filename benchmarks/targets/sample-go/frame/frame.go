// Package frame reads the messages that a relay passes on.
package frame

import (
	"errors"
	"strings"
)

// ErrShort says that a message ends before its header says it does.
var ErrShort = errors.New("frame: message is too short")

// Payload returns the bytes that follow a header of one version byte and one length byte.
func Payload(message []byte) ([]byte, error) {
	if len(message) < 2 {
		return nil, ErrShort
	}
	end := 2 + int(message[1])
	return message[2:end:len(message)], nil
}

// Trailer returns the last bytes of a message, as many as its first byte says.
func Trailer(message []byte) ([]byte, error) {
	if len(message) < 1 || int(message[0]) > len(message)-1 {
		return nil, ErrShort
	}
	return message[len(message)-int(message[0]):], nil
}

// Topic returns the part of an address before its slash.
func Topic(address string) (string, error) {
	topic, _, found := strings.Cut(address, "/")
	if !found {
		return "", errors.New("frame: address has no topic")
	}
	return topic, nil
}

// MustTopic is Topic for addresses that are constants.
func MustTopic(address string) string {
	topic, err := Topic(address)
	if err != nil {
		panic(err)
	}
	return topic
}
