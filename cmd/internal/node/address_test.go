package node

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Nothing here listens or connects: the addresses are only read.
func TestNodeAddresses(t *testing.T) {
	for _, c := range []struct {
		bind, advertise string
		secured         bool
		want            string // the advertised address, or part of the refusal
	}{
		{"127.0.0.1:7", "", false, "127.0.0.1:7"},
		{"[::1]:7", "", false, "[::1]:7"},
		{"127.0.0.1:7", "127.0.0.2:8", false, "127.0.0.2:8"},
		{"0.0.0.0:7", "192.0.2.1", true, "192.0.2.1:7"},
		{":7", "2001:db8::1", true, "[2001:db8::1]:7"},
		{":7", "", false, "needs --cluster-secret-file"},
		{"192.0.2.1:7", "", false, "needs --cluster-secret-file"},
		{"0.0.0.0:7", "0.0.0.0", true, "wildcard"},
		{"127.0.0.1:0", "", false, "fixed port"},
		{"", "", false, "--gossip-addr"},
		{"7946", "", false, "--gossip-addr"},
	} {
		a, err := resolveNodeAddress("gossip", c.bind, c.advertise, c.secured)
		if err == nil && a.advertised.String() != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, %v", c, a.advertised, err)
		}
	}
}

func TestPeersAsPeopleTypeThem(t *testing.T) {
	if got, err := cleanPeers([]string{"a:1", " b:02\r", ""}); err != nil || !slices.Equal(got, []string{"a:1", "b:2"}) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, bad := range []string{"a", ":1", "a:0", "a:http", "a:70000"} {
		if _, err := cleanPeers([]string{bad}); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestSecretFilesAsEditorsSaveThem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	for saved, want := range map[string]string{
		"p w": "p w", "p w\n": "p w", "\ufeffp w\r\n": "p w", "\xff\xfep\x00 \x00w\x00\r\x00\n\x00": "p w", "\n": "",
	} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadSecret("flag", path); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", saved, got, err)
		}
	}
	if err := os.WriteFile(path, []byte("guessable"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := readClusterSecret(path); err == nil || strings.Contains(err.Error(), "guessable") {
		t.Errorf("a short cluster secret: got %v", err)
	}
}
