// Package failover measures how long clients wait when a node fails, on Warren
// or on any other three-node broker. It is behind the build tag chaos, and
// docs/reliability.md says how to run it.
package failover
