package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"runtime"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/warrenmq/warren/proto/metapb"
)

const (
	// maxSlowHashes bounds the slow hashes running at once, and so their memory.
	maxSlowHashes = 4
	// These bound the different passwords waiting to be tried, for one user and for all.
	maxWaitingPerUser = 32
	maxWaiting        = 1024
	cachedPasswords   = 16384
)

// ErrBusy says that too many passwords are waiting to be checked.
var ErrBusy = errors.New("too many logins are waiting for a password check")

// Hasher makes and verifies password hashes. Slow hashes get a small share of
// the machine, and a password that has matched once needs none.
type Hasher struct {
	slots chan struct{}
	// verified holds fingerprints, which mean nothing without this process's key.
	verified *lru.Cache[string, struct{}]
	key      []byte
	// decoy is tried for unknown users, so that they take as long as known ones.
	decoy   []byte
	flights singleflight.Group

	mu      sync.Mutex
	lines   map[string]*line // by hash
	waiting int
}

// line makes the guesses at one user's password take turns, so that they hold
// up another user by one hash at most.
type line struct {
	turn    sync.Mutex
	waiting int
}

// NewHasher returns a Hasher with an empty cache.
func NewHasher() *Hasher {
	verified, _ := lru.New[string, struct{}](cachedPasswords) // fails only for a size below 1
	return &Hasher{
		slots:    make(chan struct{}, min(max(runtime.GOMAXPROCS(0)/4, 1), maxSlowHashes)),
		verified: verified,
		key:      []byte(rand.Text()),
		decoy:    make([]byte, algorithms[Argon2id].saltBytes+argonKeyBytes),
		lines:    map[string]*line{},
	}
}

// Hash returns the Argon2id hash of a new password.
func (h *Hasher) Hash(ctx context.Context, password string) ([]byte, error) {
	select {
	case h.slots <- struct{}{}:
		defer func() { <-h.slots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	hash := algorithms[Argon2id].hash(password)
	h.verified.Add(h.fingerprint(hash, password), struct{}{})
	return hash, nil
}

// Verify reports whether the password is the user's. The user may be nil.
func (h *Hasher) Verify(ctx context.Context, user *metapb.User, password string) (bool, error) {
	a, known := algorithms[user.GetHashingAlgorithm()]
	switch {
	case !known || len(user.PasswordHash) == 0:
		_, err := h.verifySlow(ctx, h.decoy, password)
		return false, err
	case user.HashingAlgorithm == Argon2id:
		return h.verifySlow(ctx, user.PasswordHash, password)
	}
	return a.verify(user.PasswordHash, password), nil
}

func (h *Hasher) fingerprint(hash []byte, password string) string {
	mac := hmac.New(sha256.New, h.key)
	mac.Write([]byte(password))
	return string(hash) + string(mac.Sum(nil))
}

func (h *Hasher) verifySlow(ctx context.Context, hash []byte, password string) (bool, error) {
	fingerprint := h.fingerprint(hash, password)
	if _, ok := h.verified.Get(fingerprint); ok {
		return true, nil
	}
	// Clients that reconnect together share one computation.
	flight := h.flights.DoChan(fingerprint, func() (any, error) {
		return nil, h.inTurn(string(hash), func() {
			if algorithms[Argon2id].verify(hash, password) {
				h.verified.Add(fingerprint, struct{}{})
			}
		})
	})
	select {
	case result := <-flight:
		return h.verified.Contains(fingerprint), result.Err
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// inTurn runs slow work behind the others for the same hash, once a slot is free.
func (h *Hasher) inTurn(hash string, work func()) error {
	l := h.join(hash)
	if l == nil {
		return ErrBusy
	}
	defer h.leave(hash, l)
	l.turn.Lock()
	defer l.turn.Unlock()
	h.slots <- struct{}{}
	defer func() { <-h.slots }()
	work()
	return nil
}

func (h *Hasher) join(hash string) *line {
	h.mu.Lock()
	defer h.mu.Unlock()
	l := h.lines[hash]
	if l == nil {
		l = &line{}
	}
	if l.waiting >= maxWaitingPerUser || h.waiting >= maxWaiting {
		return nil
	}
	h.lines[hash] = l
	l.waiting++
	h.waiting++
	return l
}

func (h *Hasher) leave(hash string, l *line) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.waiting--
	if l.waiting--; l.waiting == 0 {
		delete(h.lines, hash)
	}
}
