//go:build !linux

package transport

import "net"

func stopPacing(net.Conn) {}
