package cluster

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/proto/clusterpb"
)

// usedFolder returns a folder with an identity and something that looks like a replica.
func usedFolder(t *testing.T, format uint32) (dir string, identity []byte) {
	t.Helper()
	dir = t.TempDir()
	f, err := openFolder(dir, "a")
	if err != nil {
		t.Fatal(err)
	}
	err = errors.Join(f.update(func(id *clusterpb.Identity) { id.ClusterId, id.FormatLevel = "c", format }),
		os.Mkdir(f.groupDir(1), 0o700), f.close())
	identity, readErr := os.ReadFile(filepath.Join(dir, identityFile))
	if err = errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	return dir, identity
}

func TestNewerFolderIsRefusedAndUntouched(t *testing.T) {
	dir, before := usedFolder(t, FormatLevel+1)
	if _, err := openFolder(dir, "a"); err == nil || !strings.Contains(err.Error(), dir) || !strings.Contains(err.Error(), "newer") {
		t.Errorf("got %v", err)
	}
	if after, _ := os.ReadFile(filepath.Join(dir, identityFile)); !bytes.Equal(before, after) {
		t.Error("the identity was changed")
	}
}

func TestDamagedIdentityNeverPassesForBlank(t *testing.T) {
	dir, intact := usedFolder(t, FormatLevel)
	for i := range intact {
		flipped := bytes.Clone(intact)
		flipped[i] ^= 1
		for _, damaged := range [][]byte{flipped, intact[:i]} {
			if err := os.WriteFile(filepath.Join(dir, identityFile), damaged, 0o600); err != nil {
				t.Fatal(err)
			}
			f, err := openFolder(dir, "a")
			if err != nil {
				t.Fatal(err)
			}
			if damage := f.unidentified(); damage == nil || !strings.Contains(damage.Error(), identityFile) {
				t.Errorf("damage at byte %d: got %v", i, damage)
			}
			f.close()
		}
	}
}
