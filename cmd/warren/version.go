package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/warrenmq/warren/cluster"
)

// version is set for releases with -ldflags "-X main.version=...".
var version string

// currentVersion is the release's, or else what the Go toolchain recorded.
func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Printf("warren %s (format %d, %s, %s/%s)\n", currentVersion(), cluster.FormatLevel, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
