package e2e

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/e2e/harness"
)

const (
	memoryCapBytes  = 512 << 20
	largestMessage  = 16 << 20
	backlogOverflow = memoryCapBytes * 3 / 2
	// cacheBytes is what the log's caches may keep once the clients are gone.
	cacheBytes = 100 << 20
)

// processBytes reads a size from a process's status, such as VmHWM for its peak memory.
func processBytes(t *testing.T, pid int, field string) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	harness.Check(t, err)
	kilobytes, err := strconv.Atoi(string(regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(status)[1]))
	harness.Check(t, err)
	return kilobytes << 10
}

func openSockets(t *testing.T, pid int) (count int) {
	folder := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, err := os.ReadDir(folder)
	harness.Check(t, err)
	for _, entry := range entries {
		if target, _ := os.Readlink(folder + entry.Name()); bytes.HasPrefix([]byte(target), []byte("socket:")) {
			count++
		}
	}
	return count
}

// fillQueue publishes count bodies of that size, and waits until they are stored.
func fillQueue(t *testing.T, addr, queue string, count, size int) {
	client, message := openRaw(t, addr, wire.Tuning{}), rawMessage(1, queue, make([]byte, size))
	for range count {
		client.write(message)
	}
	client.write(methods(0, &wire.ConnectionClose{}))
	awaitMethod[*wire.ConnectionCloseOk](client)
}

func TestBadClientsStayWithinTheMemoryCap(t *testing.T) {
	// Each calls carryOn wherever the bystander is to be tried.
	for name, misbehave := range map[string]func(t *testing.T, addr, queue string, carryOn func()){
		"publishers that never read": func(t *testing.T, addr, queue string, carryOn func()) {
			batch := bytes.Repeat(rawMessage(1, queue, []byte("tiny")), 100_000)
			for range 10 {
				openRaw(t, addr, wire.Tuning{}).write(methods(1, &wire.ConfirmSelect{}), batch)
				carryOn()
			}
		},
		"a no-ack consumer that never reads": func(t *testing.T, addr, queue string, carryOn func()) {
			const size = 64 << 10
			fillQueue(t, addr, queue, backlogOverflow/size, size)
			client := openRaw(t, addr, wire.Tuning{})
			client.write(methods(1, &wire.BasicConsume{Queue: queue, NoAck: true}))
			awaitMethod[*wire.BasicDeliver](client)
			for range 50 {
				carryOn()
			}
		},
		"consumers of large messages that never read": func(t *testing.T, addr, queue string, carryOn func()) {
			const consumers = backlogOverflow / largestMessage
			fillQueue(t, addr, queue, consumers, largestMessage)
			for range consumers {
				client := openRaw(t, addr, wire.Tuning{})
				client.write(methods(1, &wire.BasicConsume{Queue: queue}))
				awaitMethod[*wire.BasicDeliver](client)
			}
			carryOn()
		},
		"half-sent large messages": func(t *testing.T, addr, queue string, carryOn func()) {
			half := bodyFrames(1, make([]byte, largestMessage/2))
			for range 200 {
				openRaw(t, addr, wire.Tuning{}).write(announce(1, queue, largestMessage), half)
			}
			carryOn()
		},
		"unfinished handshakes": func(t *testing.T, addr, _ string, carryOn func()) {
			login := methods(0, &wire.ConnectionStartOk{Response: string(make([]byte, 8000))})
			for range 5000 {
				dialRaw(t, addr).write([]byte(wire.Greeting), login[:len(login)/2])
			}
			carryOn()
		},
	} {
		t.Run(name, func(t *testing.T) {
			node := harness.Start(t, 1, harness.Flags(fmt.Sprint("--memory-limit=", memoryCapBytes))).Nodes[0]
			other, queue := newBystander(t, node.URL()), harness.Name(t)
			other.DeclareQueue(queue, nil)
			other.work()
			sockets, resident := openSockets(t, node.Pid()), processBytes(t, node.Pid(), "VmRSS")

			t.Run("misbehaving", func(t *testing.T) {
				misbehave(t, node.AMQPAddr, queue, bystander{harness.Connect(t, node.URL()), other.queue}.work)
			})
			harness.WaitFor(t, "the sockets to be closed", func() bool { return openSockets(t, node.Pid()) <= sockets })
			_, err := other.QueueDelete(queue, false, false, false)
			harness.Check(t, err)
			harness.Eventually(t, func() error {
				if now := processBytes(t, node.Pid(), "VmRSS"); now > resident+cacheBytes {
					return fmt.Errorf("the node holds %d MiB, and began with %d MiB", now>>20, resident>>20)
				}
				return nil
			})
			other.work()
			peak := processBytes(t, node.Pid(), "VmHWM")
			t.Logf("peak memory: %d MiB", peak>>20)
			if peak > memoryCapBytes {
				t.Errorf("the node used %d MiB", peak>>20)
			}
		})
	}
}
