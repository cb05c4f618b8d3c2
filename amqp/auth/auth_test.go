package auth

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"testing"

	"github.com/warrenmq/warren/proto/metapb"
)

func wantVerdict(t *testing.T, h *Hasher, user *metapb.User, password string, want bool) {
	t.Helper()
	if got, err := h.Verify(t.Context(), user, password); got != want || err != nil {
		t.Errorf("password %q for %v: got %v, %v", password, user, got, err)
	}
}

func TestRabbitMQHashesVerify(t *testing.T) {
	h := NewHasher()
	for name, encoded := range map[string]string{
		SHA256: "c2FsdCLAbDnAiUvgGfLXvkb3FgdHmQg41qSFWYHfNzuITTow",
		SHA512: "c2FsdKwW6mwh0Pby5YPAOziR2TQylUswhiZhm3X9nK0WXNgiZncpPLhT6ge9BDWUTFAx3r+7p7T4vAU/ulcSzmDCao0=",
		MD5:    "c2FsdIwnse5UT+HCfbWBDujJ1Bo=",
	} {
		hash, _ := base64.StdEncoding.DecodeString(encoded)
		wantVerdict(t, h, &metapb.User{HashingAlgorithm: name, PasswordHash: hash}, "pässword 1", true)
		wantVerdict(t, h, &metapb.User{HashingAlgorithm: name, PasswordHash: hash}, "pässword 2", false)
		wantVerdict(t, h, &metapb.User{HashingAlgorithm: name, PasswordHash: hash[:2]}, "pässword 1", false)
		if CheckHash(name, hash) != nil || CheckHash(name, hash[1:]) == nil || CheckHash("rot13", hash) == nil {
			t.Errorf("CheckHash misjudges %s", name)
		}
	}
	wantVerdict(t, h, &metapb.User{HashingAlgorithm: SHA256, PasswordHash: QuickHash("guest")}, "guest", true)
}

func TestNobodyLogsInWithoutAHash(t *testing.T) {
	for _, user := range []*metapb.User{nil, {HashingAlgorithm: SHA256}, {HashingAlgorithm: Argon2id}} {
		wantVerdict(t, NewHasher(), user, "", false)
	}
}

func newUser(t *testing.T, password string) *metapb.User {
	hash, err := NewHasher().Hash(t.Context(), password)
	if err != nil {
		t.Fatal(err)
	}
	return &metapb.User{HashingAlgorithm: Argon2id, PasswordHash: hash}
}

func TestTheCacheFollowsTheHash(t *testing.T) {
	h, before, after := NewHasher(), newUser(t, "old"), newUser(t, "new")
	wantVerdict(t, h, before, "old", true)
	wantVerdict(t, h, after, "old", false)
	wantVerdict(t, h, after, "new", true)
}

func TestWrongGuessesAreBoundedAndSpareKnownPasswords(t *testing.T) {
	h, user := NewHasher(), newUser(t, "right")
	wantVerdict(t, h, user, "right", true)
	for range cap(h.slots) {
		h.slots <- struct{}{} // from here on no slow hash can run
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	verdicts := make(chan error, maxWaitingPerUser+1)
	for i := range cap(verdicts) {
		go func() {
			_, err := h.Verify(ctx, user, fmt.Sprint("guess ", i))
			verdicts <- err
		}()
	}
	if err := <-verdicts; !errors.Is(err, ErrBusy) {
		t.Fatalf("the guess too many got %v", err)
	}
	wantVerdict(t, h, user, "right", true)
	if h.join("another user's hash") == nil {
		t.Error("guesses at one user shut out another")
	}
	cancel()
	for range maxWaitingPerUser {
		if err := <-verdicts; !errors.Is(err, context.Canceled) {
			t.Errorf("a waiting guess got %v", err)
		}
	}
}

func TestPermissions(t *testing.T) {
	p := &metapb.Permission{Configure: "", Write: `^(?!amq\.)`, Read: "log"}
	topic := &metapb.TopicPermission{User: "a.b", Vhost: "v", Write: `^{vhost}\.{username}\.`, Read: ""}
	for name, c := range map[string]struct{ got, want bool }{
		"the empty pattern grants nothing": {Allows(p, Configure, "q"), false},
		"lookahead grants":                 {Allows(p, Write, "orders"), true},
		"lookahead refuses":                {Allows(p, Write, "amq.default"), false},
		"patterns are unanchored":          {Allows(p, Read, "audit.log.eu"), true},
		"no permission grants nothing":     {Allows(nil, Read, "q"), false},
		"no topic permission grants all":   {AllowsTopic(nil, Write, "k"), true},
		"variables are expanded":           {AllowsTopic(topic, Write, "v.a.b.x"), true},
		"variables are literal":            {AllowsTopic(topic, Write, "v.aXb.x"), false},
		"topic read is apart from write":   {AllowsTopic(topic, Read, "v.a.b.x"), false},
		"administrator includes the rest":  {HasTag(&metapb.User{Tags: []string{"administrator"}}, Policymaker), true},
		"monitoring includes management":   {HasTag(&metapb.User{Tags: []string{"x", "monitoring"}}, Management), true},
		"monitoring is no policymaker":     {HasTag(&metapb.User{Tags: []string{"monitoring"}}, Policymaker), false},
		"other tags give nothing":          {HasTag(&metapb.User{Tags: []string{"x"}}, Management), false},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %v", name, c.got)
		}
	}
}
