package ui

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
)

// reference finds what a page, a style sheet or a module loads.
var reference = regexp.MustCompile(`(?:from |src=|href=|src: |url\()"([^"]+)"`)

// There is no build step to notice a misspelt import or a file that nothing uses.
func TestEveryFileIsReachableFromThePageAndNothingElseIsLoaded(t *testing.T) {
	handler, reached := Handler(), map[string]bool{}
	var load func(url string)
	load = func(url string) {
		if reached[url] {
			return
		}
		reached[url] = true
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, url, nil))
		if answer.Code != http.StatusOK {
			t.Fatalf("%s: status %d", url, answer.Code)
		}
		if policy := answer.Header().Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", url, policy)
		}
		for _, match := range reference.FindAllStringSubmatch(answer.Body.String(), -1) {
			if strings.HasPrefix(match[1], ".") {
				load(path.Join(path.Dir(url), match[1]))
			} else {
				load("/" + match[1])
			}
		}
	}
	load("/")

	err := fs.WalkDir(files, "static", func(name string, entry fs.DirEntry, err error) error {
		url := strings.TrimSuffix(strings.TrimPrefix(name, "static"), "index.html")
		if err == nil && !entry.IsDir() && !reached[url] {
			t.Errorf("nothing loads %s", name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
