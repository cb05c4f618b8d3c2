package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/warrenmq/warren/e2e/harness"
)

const (
	// The images are sparse, and take only the space that is written.
	diskSize = "2G"
	// fillSlackBytes is room for what a node frees while its disk is being filled.
	fillSlackBytes = 64 << 20

	// EXT4_IOC_SHUTDOWN with EXT4_GOING_FLAGS_NOLOGFLUSH stops a file system without writing anything more.
	ext4Shutdown   = 0x8004587d
	ext4NoLogFlush = 2
	// FIFREEZE and FITHAW.
	freezeFileSystem = 0xc0045877
	thawFileSystem   = 0xc0045878
)

func (l *Lab) image(n *harness.Node) string      { return l.path(n.Name + ".img") }
func (l *Lab) mountPoint(n *harness.Node) string { return l.path(n.Name + ".disk") }
func (l *Lab) ballast(n *harness.Node) string    { return filepath.Join(l.mountPoint(n), "ballast") }

// Disk is the harness.Option that puts a node's data on an ext4 image of its own.
func (l *Lab) Disk(n *harness.Node) {
	l.t.Helper()
	l.run("", "mkfs.ext4", "-q", "-m", "0", "-E", "lazy_journal_init=1", l.image(n), diskSize)
	harness.Check(l.t, os.Mkdir(l.mountPoint(n), 0o700))
	l.mount(n)
	l.t.Cleanup(func() { l.run("", "umount", "--lazy", l.mountPoint(n)) })
	n.DataDir = filepath.Join(l.mountPoint(n), "data")
}

func (l *Lab) mount(n *harness.Node) {
	l.t.Helper()
	l.run("", "mount", "-o", "loop,noinit_itable", l.image(n), l.mountPoint(n))
}

// Flush makes all that is on a node's disk durable.
func (l *Lab) Flush(n *harness.Node) {
	l.t.Helper()
	l.run("", "sync", "--file-system", l.mountPoint(n))
}

// CutPower ends the nodes and discards what they had written but not synced. It leaves them down.
func (l *Lab) CutPower(nodes ...*harness.Node) {
	l.t.Helper()
	// The processes stop first, so that all disks go at the same moment for them.
	for _, n := range nodes {
		n.Freeze()
	}
	for _, n := range nodes {
		l.shutDown(n)
	}
	for _, n := range nodes {
		// One that was slow to stop has met its dead disk and exited, which Kill would take for a failure.
		n.Signal(unix.SIGKILL)
		n.WaitExit()
	}
	for _, n := range nodes {
		// A child that another test has just forked holds this process's open files for a moment.
		harness.Eventually(l.t, func() error { return command("", "umount", l.mountPoint(n)) })
		l.mount(n)
	}
}

func (l *Lab) shutDown(n *harness.Node) {
	l.t.Helper()
	l.control(n, ext4Shutdown, ext4NoLogFlush)
}

// Hang makes every write to a node's disk wait until resume is called, or the test ends.
func (l *Lab) Hang(n *harness.Node) (resume func()) {
	l.t.Helper()
	l.control(n, freezeFileSystem, 0)
	resume = sync.OnceFunc(func() { l.control(n, thawFileSystem, 0) })
	l.t.Cleanup(resume)
	return resume
}

func (l *Lab) control(n *harness.Node, request uint, argument int) {
	l.t.Helper()
	root, err := os.Open(l.mountPoint(n))
	harness.Check(l.t, err)
	defer root.Close()
	var disk, machine unix.Stat_t
	harness.Check(l.t, unix.Fstat(int(root.Fd()), &disk))
	harness.Check(l.t, unix.Stat(l.dir, &machine))
	if disk.Dev == machine.Dev {
		l.t.Fatalf("no image is mounted on %s, so the fault would hit the machine's own disk", root.Name())
	}
	harness.Check(l.t, unix.IoctlSetPointerInt(int(root.Fd()), request, argument))
}

// Fill takes up a node's disk until about leave bytes are free.
func (l *Lab) Fill(n *harness.Node, leave uint64) {
	l.t.Helper()
	err := command("", "fallocate", "--length", fmt.Sprint(l.freeBytes(n)-leave), l.ballast(n))
	// Asked for the last block, fallocate fails but keeps what it got.
	if l.freeBytes(n) > leave+fillSlackBytes {
		harness.Check(l.t, err)
	}
}

func (l *Lab) freeBytes(n *harness.Node) uint64 {
	l.t.Helper()
	var stat unix.Statfs_t
	harness.Check(l.t, unix.Statfs(l.mountPoint(n), &stat))
	return stat.Bavail * uint64(stat.Bsize)
}

// Free undoes Fill.
func (l *Lab) Free(n *harness.Node) {
	l.t.Helper()
	harness.Check(l.t, os.RemoveAll(l.ballast(n)))
}
