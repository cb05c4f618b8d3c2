package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A batch of lines ends at any of these.
const (
	maxBatchLines  = 2000
	fullBatchBytes = 256 << 10
	maxBatchWait   = 5 * time.Millisecond
)

// lineBatches yields the lines of a text, together as far as they arrive together.
func lineBatches(ctx context.Context, text io.Reader) iter.Seq2[[][]byte, error] {
	return func(yield func([][]byte, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		scanner := bufio.NewScanner(transform.NewReader(text, unicode.BOMOverride(transform.Nop)))
		scanner.Buffer(nil, maxBodyBytes)
		lines := make(chan []byte)
		go func() {
			defer close(lines)
			for scanner.Scan() {
				select {
				case lines <- bytes.Clone(scanner.Bytes()):
				case <-ctx.Done():
					return
				}
			}
		}()
		for batch := nextBatch(ctx, lines); len(batch) > 0; batch = nextBatch(ctx, lines) {
			if !yield(batch, nil) {
				return
			}
		}
		// After an interrupt, the scanner may still be reading.
		err := ctx.Err()
		if err == nil {
			err = scanner.Err()
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// nextBatch is empty once the lines or ctx have ended.
func nextBatch(ctx context.Context, lines <-chan []byte) (batch [][]byte) {
	var overdue <-chan time.Time
	for size := 0; len(batch) < maxBatchLines && size < fullBatchBytes; {
		select {
		case line, more := <-lines:
			if !more {
				return batch
			}
			batch, size = append(batch, line), size+len(line)
			if overdue == nil {
				overdue = time.After(maxBatchWait)
			}
		case <-overdue:
			return batch
		case <-ctx.Done():
			return nil
		}
	}
	return batch
}

func lineRange(first, last int) string {
	if first == last {
		return fmt.Sprint("line ", first)
	}
	return fmt.Sprintf("lines %d to %d", first, last)
}

// lineList names the lines at rising offsets from first.
func lineList(first int, offsets []int) string {
	var ranges []string
	for len(offsets) > 0 {
		n := 1
		for n < len(offsets) && offsets[n] == offsets[0]+n {
			n++
		}
		ranges, offsets = append(ranges, lineRange(first+offsets[0], first+offsets[n-1])), offsets[n:]
	}
	return strings.Join(ranges, ", ")
}
