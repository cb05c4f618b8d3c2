// Package auth checks passwords, tags and permission patterns.
package auth

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"fmt"
	"hash"
	"slices"

	"golang.org/x/crypto/argon2"
)

// The hashing algorithms, by their names in definitions. Each hash is a salt
// followed by a digest.
const (
	Argon2id = "warren_password_hashing_argon2id"
	SHA256   = "rabbit_password_hashing_sha256"
	SHA512   = "rabbit_password_hashing_sha512"
	MD5      = "rabbit_password_hashing_md5"
)

// OWASP's recommended cost. Stored hashes depend on it: another cost needs another name.
const (
	argonPasses    = 2
	argonMemoryKiB = 19 << 10
	argonKeyBytes  = 32
)

type algorithm struct {
	saltBytes, digestBytes int
	digest                 func(salt, password []byte) []byte
}

var algorithms = map[string]algorithm{
	Argon2id: {16, argonKeyBytes, func(salt, password []byte) []byte {
		return argon2.IDKey(password, salt, argonPasses, argonMemoryKiB, 1, argonKeyBytes)
	}},
	SHA256: rabbitAlgorithm(sha256.New),
	SHA512: rabbitAlgorithm(sha512.New),
	MD5:    rabbitAlgorithm(md5.New),
}

func rabbitAlgorithm(newHash func() hash.Hash) algorithm {
	return algorithm{4, newHash().Size(), func(salt, password []byte) []byte {
		h := newHash()
		h.Write(salt)
		h.Write(password)
		return h.Sum(nil)
	}}
}

func (a algorithm) hash(password string) []byte {
	salt := make([]byte, a.saltBytes)
	rand.Read(salt)
	return slices.Concat(salt, a.digest(salt, []byte(password)))
}

func (a algorithm) verify(hash []byte, password string) bool {
	return len(hash) == a.saltBytes+a.digestBytes &&
		subtle.ConstantTimeCompare(hash[a.saltBytes:], a.digest(hash[:a.saltBytes], []byte(password))) == 1
}

// QuickHash returns a SHA256 hash, for a password that everyone knows anyway.
func QuickHash(password string) []byte { return algorithms[SHA256].hash(password) }

// CheckHash says why no password could match an imported hash. The empty hash
// passes: it is how a user without a password is written.
func CheckHash(name string, hash []byte) error {
	a, known := algorithms[name]
	switch {
	case len(hash) == 0:
		return nil
	case !known:
		return fmt.Errorf("unknown hashing_algorithm '%s': expected %s, %s, %s or %s", name, SHA256, SHA512, MD5, Argon2id)
	case len(hash) != a.saltBytes+a.digestBytes:
		return fmt.Errorf("the password_hash has %d bytes, but one made by %s has %d", len(hash), name, a.saltBytes+a.digestBytes)
	}
	return nil
}
