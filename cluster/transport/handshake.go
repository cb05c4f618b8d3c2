package transport

import (
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	// serverName is in the one certificate that all nodes share.
	serverName      = "warren"
	greetingMagic   = "WARREN"
	protocolVersion = 1
)

// handshaker opens each connection with a greeting in the clear, so that both
// ends can name a mismatch, and then runs TLS if there is a secret. The greeting
// selects nothing: a node with a secret never talks without TLS.
type handshaker struct {
	credentials.TransportCredentials
	secured  bool
	refusals *refusalLog
}

func newHandshaker(secret []byte, refusals *refusalLog) handshaker {
	if len(secret) == 0 {
		return handshaker{TransportCredentials: insecure.NewCredentials(), refusals: refusals}
	}
	config, err := deriveTLS(secret)
	if err != nil {
		panic(fmt.Errorf("deriving the cluster certificate: %w", err)) // No secret can cause this.
	}
	return handshaker{TransportCredentials: credentials.NewTLS(config), secured: true, refusals: refusals}
}

// deriveTLS makes the same self-signed certificate on every node that holds the
// secret, and trusts no other. It never expires, so clocks do not matter.
func deriveTLS(secret []byte) (*tls.Config, error) {
	seed, err := hkdf.Key(sha256.New, secret, nil, "warren cluster transport 1", ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		DNSNames:     []string{serverName},
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:     x509.KeyUsageDigitalSignature,
		ExtKeyUsage:  []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key, Leaf: certificate}},
		RootCAs:                     trusted,
		ClientCAs:                   trusted,
		ClientAuth:                  tls.RequireAndVerifyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}, nil
}

func (h handshaker) Clone() credentials.TransportCredentials { return h }

func (h handshaker) ClientHandshake(ctx context.Context, authority string, socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	err := h.greet(socket)
	stop()
	if err != nil {
		return nil, nil, err
	}
	conn, info, err := h.TransportCredentials.ClientHandshake(ctx, authority, socket)
	return conn, info, h.explain(socket, err)
}

func (h handshaker) ServerHandshake(socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if err := h.greet(socket); err != nil {
		return nil, nil, err
	}
	conn, info, err := h.TransportCredentials.ServerHandshake(socket)
	return conn, info, h.explain(socket, err)
}

func (h handshaker) greet(socket net.Conn) error {
	stopPacing(socket)
	const versionAt, securedAt = len(greetingMagic), len(greetingMagic) + 1
	greeting := append([]byte(greetingMagic), protocolVersion, 0)
	if h.secured {
		greeting[securedAt] = 1
	}
	if _, err := socket.Write(greeting); err != nil {
		return err
	}
	if _, err := io.ReadFull(socket, greeting); err != nil {
		return err
	}
	switch secured := greeting[securedAt] != 0; {
	case string(greeting[:versionAt]) != greetingMagic:
		return h.refuse(socket, "the other end is not the cluster port of a Warren node")
	case greeting[versionAt] != protocolVersion:
		return h.refuse(socket, fmt.Sprintf("the other node speaks cluster protocol %d, and this one %d", greeting[versionAt], protocolVersion))
	case secured && !h.secured:
		return h.refuse(socket, "the other node has a cluster secret, and this one has none")
	case !secured && h.secured:
		return h.refuse(socket, "this node has a cluster secret, and the other has none")
	}
	return nil
}

// explain names the cause of a TLS failure that is not merely a broken connection.
func (h handshaker) explain(socket net.Conn, err error) error {
	var untrusted *tls.CertificateVerificationError
	var alert *net.OpError
	if errors.As(err, &untrusted) || errors.As(err, &alert) && alert.Op == "remote error" {
		return h.refuse(socket, "the two nodes have different cluster secrets")
	}
	return err
}

func (h handshaker) refuse(socket net.Conn, reason string) error {
	h.refusals.add(socket.RemoteAddr(), reason)
	return errors.New(reason)
}
