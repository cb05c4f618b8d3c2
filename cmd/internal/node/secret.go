package node

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxTextFileBytes = 1 << 20
	// minSecretBytes keeps the cluster secret out of reach of guessing from recorded traffic.
	minSecretBytes = 16
)

// readText reads a small file, whichever byte order mark an editor gave it.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxTextFileBytes+1))
	if len(text) > maxTextFileBytes {
		return nil, fmt.Errorf("%s is larger than %d bytes", path, maxTextFileBytes)
	}
	return text, err
}

// ReadSecret returns a file's content without its final line break, or "" if the flag names no file.
func ReadSecret(flag, path string) (string, error) {
	if path == "" {
		return "", nil
	}
	text, err := readText(path)
	if err != nil {
		return "", fmt.Errorf("--%s: %w", flag, err)
	}
	secret := strings.TrimRight(string(text), "\r\n")
	if secret == "" {
		return "", fmt.Errorf("--%s: %s is empty", flag, path)
	}
	return secret, nil
}

func readClusterSecret(path string) ([]byte, error) {
	secret, err := ReadSecret("cluster-secret-file", path)
	secret = strings.TrimSpace(strings.ReplaceAll(secret, "\r\n", "\n"))
	if err == nil && path != "" && len(secret) < minSecretBytes {
		err = fmt.Errorf("--cluster-secret-file: %s must hold at least %d characters", path, minSecretBytes)
	}
	return []byte(secret), err
}
