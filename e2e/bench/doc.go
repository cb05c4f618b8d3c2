// Package bench measures three real nodes, alone or beside another broker. It
// holds only benchmarks: see `make bench`, `make bench-scale` and
// `make bench-features`. Memory and CPU figures need Linux.
package bench
