package rig

import (
	"slices"
	"testing"
	"time"
)

// Samples holds one value for each iteration of a benchmark, by unit.
type Samples map[string][]float64

// Add records a value.
func (s Samples) Add(unit string, value float64) { s[unit] = append(s[unit], value) }

// AddTime records a duration in the unit name-ms.
func (s Samples) AddTime(name string, d time.Duration) {
	s.Add(name+"-ms", d.Round(10*time.Microsecond).Seconds()*1000)
}

// Median returns the middle value of a unit.
func (s Samples) Median(unit string) float64 {
	values := slices.Sorted(slices.Values(s[unit]))
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// Report gives the medians as the result, and logs the samples if there are several.
func (s Samples) Report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	if b.N > 1 {
		b.Log(s)
	}
	for unit := range s {
		b.ReportMetric(s.Median(unit), unit)
	}
}
