// Package tally sums up batches of messages, one goroutine to a message.
package tally

import "sync"

// Bytes returns the size of all the messages together.
func Bytes(messages []string) int {
	var group sync.WaitGroup
	total := 0
	for _, message := range messages {
		group.Add(1)
		go func(size int) {
			defer group.Done()
			total += size
		}(len(message))
	}
	group.Wait()
	return total
}

// Longest returns the size of the longest message.
func Longest(messages []string) int {
	var group sync.WaitGroup
	var guard sync.Mutex
	longest := 0
	for _, message := range messages {
		group.Add(1)
		go func(size int) {
			defer group.Done()
			guard.Lock()
			defer guard.Unlock()
			if size > longest {
				longest = size
			}
		}(len(message))
	}
	group.Wait()
	return longest
}
