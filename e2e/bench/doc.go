// Package bench measures three real nodes, alone or beside another broker. It
// holds only benchmarks: see `make bench`, `make bench-scale`,
// `make bench-features` and `make bench-endurance`. Memory and CPU figures need Linux.
package bench
