package e2e

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/e2e/harness"
)

const (
	capBytes       = 512 << 20
	largestMessage = 16 << 20
	// spareBytes allows for the 32 MiB of garbage that a node thinks not worth a collection,
	// and for the pages of the program that have been run.
	spareBytes = 48 << 20
	// spareFiles and spareGoroutines allow for the log's growth and for timers that happen to run.
	spareFiles      = 8
	spareGoroutines = 4
	// scrapePause leaves the node quiet enough to give its memory back.
	scrapePause = 250 * time.Millisecond
)

// siege is how much bad clients bring.
type siege struct {
	backlogBytes                                 int
	publishers, largeReaders, halfSent, greeters int
}

// processBytes reads a size from a process's status, such as VmHWM for its peak memory.
func processBytes(t *testing.T, pid int, field string) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	harness.Check(t, err)
	kilobytes, err := strconv.Atoi(string(regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(status)[1]))
	harness.Check(t, err)
	return kilobytes << 10
}

func descriptors(t *testing.T, pid int) (sockets, files int) {
	folder := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, err := os.ReadDir(folder)
	harness.Check(t, err)
	for _, entry := range entries {
		if target, _ := os.Readlink(folder + entry.Name()); bytes.HasPrefix([]byte(target), []byte("socket:")) {
			sockets++
		}
	}
	return sockets, len(entries) - sockets
}

// usage is what a node must give back once its clients have gone.
type usage struct{ residentMiB, sockets, files, goroutines int }

func usageOf(t *testing.T, node *harness.Node) (u usage) {
	u.residentMiB = processBytes(t, node.Pid(), "VmRSS") >> 20
	u.sockets, u.files = descriptors(t, node.Pid())
	metrics, err := node.Get("/metrics")
	harness.Check(t, err)
	u.goroutines, err = strconv.Atoi(string(regexp.MustCompile(`(?m)^go_goroutines (\d+)`).FindSubmatch(metrics)[1]))
	harness.Check(t, err)
	return u
}

func (u usage) backTo(first usage) bool {
	return u.residentMiB <= first.residentMiB+spareBytes>>20 && u.sockets <= first.sockets &&
		u.files <= first.files+spareFiles && u.goroutines <= first.goroutines+spareGoroutines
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

// Nothing enforces this cap, so the node's peak is compared with it afterwards.
func TestBadClientsStayWithinTheMemoryCap(t *testing.T) {
	if harness.RaceEnabled() {
		t.Skip("the race detector multiplies a process's memory")
	}
	siege{backlogBytes: capBytes * 9 / 8, publishers: 4, largeReaders: 34, halfSent: 66, greeters: 1000}.
		run(t, func(*testing.T) harness.Option { return harness.Flags(fmt.Sprint("--memory-limit=", capBytes)) })
}

// run tries each kind of bad client on a new node, whose memory is limited by confine.
func (s siege) run(t *testing.T, confine func(*testing.T) harness.Option) {
	// Each calls carryOn wherever the bystander is to be tried.
	for name, misbehave := range map[string]func(t *testing.T, addr, queue string, carryOn func()){
		"publishers that never read": func(t *testing.T, addr, queue string, carryOn func()) {
			batch := bytes.Repeat(rawMessage(1, queue, []byte("tiny")), 100_000)
			for range s.publishers {
				openRaw(t, addr, wire.Tuning{}).write(methods(1, &wire.ConfirmSelect{}), batch)
				carryOn()
			}
		},
		"a no-ack consumer that never reads": func(t *testing.T, addr, queue string, carryOn func()) {
			const size = 64 << 10
			fillQueue(t, addr, queue, s.backlogBytes/size, size)
			client := openRaw(t, addr, wire.Tuning{})
			client.write(methods(1, &wire.BasicConsume{Queue: queue, NoAck: true}))
			awaitMethod[*wire.BasicDeliver](client)
			for range 50 {
				carryOn()
			}
		},
		"consumers of large messages that never read": func(t *testing.T, addr, queue string, carryOn func()) {
			fillQueue(t, addr, queue, s.largeReaders, largestMessage)
			for range s.largeReaders {
				client := openRaw(t, addr, wire.Tuning{})
				client.write(methods(1, &wire.BasicConsume{Queue: queue}))
				awaitMethod[*wire.BasicDeliver](client)
			}
			carryOn()
		},
		"gets of large messages on many channels": func(t *testing.T, addr, queue string, carryOn func()) {
			fillQueue(t, addr, queue, s.largeReaders, largestMessage)
			client := openRaw(t, addr, wire.Tuning{})
			var gets []byte
			for channel := uint16(2); int(channel) < 2+s.largeReaders; channel++ {
				gets = append(gets, methods(channel, &wire.ChannelOpen{}, &wire.BasicGet{Queue: queue})...)
			}
			client.write(gets)
			awaitMethod[*wire.BasicGetOk](client)
			for range 50 {
				carryOn()
			}
		},
		"half-sent large messages": func(t *testing.T, addr, queue string, carryOn func()) {
			half := bodyFrames(1, make([]byte, largestMessage/2))
			for range s.halfSent {
				openRaw(t, addr, wire.Tuning{}).write(announce(1, queue, largestMessage), half)
			}
			carryOn()
		},
		"unfinished handshakes": func(t *testing.T, addr, _ string, carryOn func()) {
			login := methods(0, &wire.ConnectionStartOk{Response: string(make([]byte, 8000))})
			for range s.greeters {
				dialRaw(t, addr).write([]byte(wire.Greeting), login[:len(login)/2])
			}
			carryOn()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := harness.Start(t, 1, confine(t)).Nodes[0]
			other, queue := newBystander(t, node.URL()), harness.Name(t)
			other.DeclareQueue(queue, nil)
			other.work()
			first := usageOf(t, node)

			t.Run("misbehaving", func(t *testing.T) {
				misbehave(t, node.AMQPAddr, queue, bystander{harness.Connect(t, node.URL()), other.queue}.work)
			})
			harness.WaitFor(t, "the sockets to be closed", func() bool {
				sockets, _ := descriptors(t, node.Pid())
				return sockets <= first.sockets
			})
			_, err := other.QueueDelete(queue, false, false, false)
			harness.Check(t, err)
			var last usage
			harness.Eventually(t, func() error {
				if last = usageOf(t, node); !last.backTo(first) {
					time.Sleep(scrapePause)
					return fmt.Errorf("the node holds %+v, and began with %+v", last, first)
				}
				return nil
			})
			other.work()
			peak := processBytes(t, node.Pid(), "VmHWM")
			t.Logf("peak: %d MiB resident; before: %+v; after: %+v", peak>>20, first, last)
			if peak > capBytes {
				t.Errorf("the node used %d MiB", peak>>20)
			}
		})
	}
}
