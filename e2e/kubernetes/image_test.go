//go:build deploy

package kubernetes

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/e2e/harness"
)

// nextTag is the tag of a build that supports one more format level than this one.
const nextTag = "next"

// image is the Dockerfile's final stage, unpacked.
type image struct {
	root                 string
	User                 string
	Env, Entrypoint, Cmd []string
}

var images = struct {
	sync.Mutex
	byTag map[string]*image
}{byTag: map[string]*image{}}

func version(t *testing.T) string { return harness.Run(t, deployDir+"/version.sh") }

// pull builds the image of this version, or of nextTag, once.
func pull(t *testing.T, tag string) *image {
	t.Helper()
	images.Lock()
	defer images.Unlock()
	if images.byTag[tag] == nil {
		images.byTag[tag] = buildImage(t, tag)
	}
	return images.byTag[tag]
}

// buildImage does the work of the first stage itself, because that stage needs a base image.
func buildImage(t *testing.T, tag string) *image {
	t.Helper()
	stage := t.TempDir()
	harness.Run(t, "install", "-D", "-m", "644", "-t", stage+"/etc/ssl/certs", "/etc/ssl/certs/ca-certificates.crt")
	harness.Check(t, os.MkdirAll(stage+"/out/data", 0o755))
	build := []string{stage + "/out/warren"}
	if tag == nextTag {
		build = append(build, "-overlay", nextFormatOverlay(t))
	} else {
		harness.Equal(t, "the image's tag", tag, version(t))
	}
	harness.Run(t, deployDir+"/build.sh", build...)

	buildah := func(args ...string) string {
		return harness.Run(t, "buildah", slices.Concat([]string{"--storage-driver=vfs", "--root", scratch + "/root", "--runroot", scratch + "/run"}, args)...)
	}
	name := "warren:" + tag
	buildah("build", "--isolation=chroot", "--pull-never", "--build-context", "build="+stage, "-f", deployDir+"/Dockerfile", "-t", name, t.TempDir())
	var inspected struct{ OCIv1 struct{ Config *image } }
	harness.Check(t, json.Unmarshal([]byte(buildah("inspect", "--type=image", name)), &inspected))
	built := inspected.OCIv1.Config
	built.root = buildah("mount", buildah("from", "--pull-never", name))
	return built
}

func nextFormatOverlay(t *testing.T) (path string) {
	t.Helper()
	source, err := filepath.Abs("../../cluster/cluster.go")
	harness.Check(t, err)
	text, err := os.ReadFile(source)
	harness.Check(t, err)
	raised := regexp.MustCompile(`const FormatLevel = \d+`).ReplaceAllString(string(text), "const FormatLevel = "+strconv.Itoa(cluster.FormatLevel+1))
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {source: writeFile(t, "cluster.go", raised)}})
	harness.Check(t, err)
	return writeFile(t, "overlay.json", string(overlay))
}

// writeFile makes a file that any user can read once it is mounted.
func writeFile(t *testing.T, name, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), name)
	harness.Check(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func TestImageIsStaticAndServesAsNonRoot(t *testing.T) {
	t.Parallel()
	img := pull(t, version(t))
	binary, err := elf.Open(img.root + "/usr/local/bin/warren")
	harness.Check(t, err)
	defer binary.Close()
	libraries, err := binary.ImportedLibraries()
	harness.Check(t, err)
	harness.Equal(t, "shared libraries", len(libraries), 0)

	c := newContainer(t, img, "single", newAddress())
	c.env = append(c.env, "WARREN_DEFAULT_USER=admin", "WARREN_DEFAULT_PASS_FILE=/run/password")
	c.mount(writeFile(t, "password", "chosen\n"), "/run/password", readOnly)
	c.mountNamedVolume("/var/lib/warren")
	c.start(slices.Concat(img.Entrypoint, img.Cmd)...)
	endpoint := c.endpoint()
	harness.Eventually(t, endpoint.Ready)

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.process.Pid()))
	harness.Check(t, err)
	harness.Contains(t, string(status), "Name:\twarren\n", "Uid:\t65532\t65532\t")
	harness.Contains(t, c.exec("warren", "version"), "warren "+version(t)+" ")
	client := harness.Connect(t, strings.Replace(endpoint.URL(), "guest:guest", "admin:chosen", 1))
	client.DeclareQueue("q", nil)
	client.Put("q", "from the image")
	client.Drain("q", "from the image")
}
