// Package chaos strikes real clusters with seeded faults while clients work, and
// has package history judge what the clients saw. The faults that need root are
// behind the build tag chaos. docs/reliability.md says how to run them.
package chaos
