package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// scenario is one standard workload and the figures taken from it.
type scenario struct {
	name    string
	figures []Figure // their descriptions and units
	measure func(context.Context, Cluster, Options) ([]float64, error)
}

const (
	perSecond    = "/s"
	milliseconds = "ms"
)

// load measures the baseline workload, as changed by vary.
func load(vary func(*Workload), pick func(*Result) []float64) func(context.Context, Cluster, Options) ([]float64, error) {
	w := Workload{Queues: 1, QueueType: "quorum", Producers: 1, Consumers: 1, Size: 1000, Window: 1000, Prefetch: 1000, AckEvery: 1}
	vary(&w)
	return func(ctx context.Context, cluster Cluster, opts Options) ([]float64, error) {
		result, err := Run(ctx, cluster, w, opts, io.Discard)
		if err != nil {
			return nil, err
		}
		return pick(result), result.Verdict()
	}
}

func throughput(name, description string, vary func(*Workload)) scenario {
	return scenario{name, []Figure{{Description: description, Unit: perSecond}}, load(vary, func(r *Result) []float64 { return []float64{r.Rate} })}
}

func scenarios(backlog int) []scenario {
	return []scenario{
		throughput("one-queue", "1 kB, one queue, window and prefetch 1,000", func(*Workload) {}),
		throughput("classic", "1 kB, one classic queue, window and prefetch 1,000", func(w *Workload) { w.QueueType = "classic" }),
		throughput("small", "16 B, one queue, ack every 100", func(w *Workload) { w.Size, w.AckEvery = 16, 100 }),
		throughput("many-queues", "1 kB, 12 queues, window and prefetch 250", func(w *Workload) { w.Queues, w.Window, w.Prefetch = 12, 250, 250 }),
		throughput("await-confirm", "1 kB, 60 queues, each publisher awaits each confirm", func(w *Workload) { w.Queues, w.Window = 60, 1 }),
		throughput("large", "64 KiB, window and prefetch 100", func(w *Workload) { w.Size, w.Window, w.Prefetch = 64<<10, 100, 100 }),
		throughput("fanout", "1 kB fanned out to 20 queues, window 200, deliveries", func(w *Workload) { w.Queues, w.Fanout, w.Window = 20, true, 200 }),
		{
			"confirm-latency", []Figure{{Description: "one message at a time, confirm p50", Unit: milliseconds}},
			load(func(w *Workload) { w.Window = 1 }, func(r *Result) []float64 { return []float64{r.Confirm.P50} }),
		},
		{
			"delivery-latency", []Figure{{Description: "steady 5,000/s, publish-to-delivery p99", Unit: milliseconds}},
			load(func(w *Workload) { w.Rate = 5000 }, func(r *Result) []float64 { return []float64{r.Delivery.P99} }),
		},
		{
			"backlog", []Figure{
				{Description: fmt.Sprintf("backlog of %d x 200 B, fill", backlog), Unit: perSecond},
				{Description: fmt.Sprintf("backlog of %d x 200 B, drain", backlog), Unit: perSecond},
			},
			load(func(w *Workload) { w.Size, w.Backlog = 200, backlog }, func(r *Result) []float64 { return []float64{r.FillRate, r.Rate} }),
		},
		{
			"declare", []Figure{{Description: "declaring queues one after another", Unit: perSecond}},
			func(ctx context.Context, cluster Cluster, opts Options) ([]float64, error) {
				rate, err := declareRate(ctx, cluster, opts)
				return []float64{rate}, err
			},
		},
	}
}

// Suite selects among the standard workloads.
type Suite struct {
	Only    []string `json:"-" placeholder:"NAME" help:"Run only these: one-queue, classic, small, many-queues, await-confirm, large, fanout, confirm-latency, delivery-latency, backlog, declare."`
	Runs    int      `json:"runs" default:"3" help:"Runs of each workload; the median is reported."`
	Backlog int      `json:"backlog" default:"1000000" help:"Messages in the backlog workload."`
}

// Figure is one line of a report.
type Figure struct {
	Name        string  `json:"name"`
	Description string  `json:"description"`
	Unit        string  `json:"unit"`
	Measured    Samples `json:"measured"`
	// Baseline and Ratio, which is measured over baseline, need a second cluster.
	Baseline Samples `json:"baseline,omitzero"`
	Ratio    float64 `json:"ratio,omitzero"`
}

// Samples are the runs behind a figure.
type Samples struct {
	Median float64   `json:"median"`
	Runs   []float64 `json:"runs"`
}

func (s *Samples) add(value float64) {
	s.Runs = append(s.Runs, value)
	sorted := slices.Sorted(slices.Values(s.Runs))
	s.Median = (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Report is what a suite measured.
type Report struct {
	Options Options  `json:"options"`
	Figures []Figure `json:"figures"`
}

func (s Suite) selected() ([]scenario, error) {
	if s.Runs < 1 || s.Backlog < 1 {
		return nil, errors.New("--runs and --backlog must be at least 1")
	}
	var names []string
	var selected []scenario
	for _, sc := range scenarios(s.Backlog) {
		if names = append(names, sc.name); len(s.Only) == 0 || slices.Contains(s.Only, sc.name) {
			selected = append(selected, sc)
		}
	}
	for _, name := range s.Only {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("no workload is named %q; there are %s", name, strings.Join(names, ", "))
		}
	}
	return selected, nil
}

// Run measures a cluster and, unless it is empty, a baseline. It writes a line
// to progress for each run. If a workload fails, the report has those before it.
func (s Suite) Run(ctx context.Context, cluster, baseline Cluster, opts Options, progress io.Writer) (*Report, error) {
	selected, err := s.selected()
	if err := cmp.Or(err, cluster.check(), opts.check()); err != nil {
		return nil, err
	}
	report := &Report{Options: opts}
	for _, sc := range selected {
		// The clusters take turns, so that a slow spell of the machine hits both.
		for run := 1; run <= s.Runs && err == nil; run++ {
			label := fmt.Sprintf("%s, run %d of %d", sc.name, run, s.Runs)
			err = sc.sample(ctx, cluster, opts, label, progress, func(f *Figure) *Samples { return &f.Measured })
			if err == nil && len(baseline) > 0 {
				err = sc.sample(ctx, baseline, opts, label+" on the baseline", progress, func(f *Figure) *Samples { return &f.Baseline })
			}
		}
		if err != nil {
			return report, err
		}
		for _, f := range sc.figures {
			if f.Name = sc.name; f.Baseline.Median > 0 {
				f.Ratio = f.Measured.Median / f.Baseline.Median
			}
			report.Figures = append(report.Figures, f)
		}
	}
	return report, nil
}

// sample measures once, and adds the values to one side of the scenario's figures.
func (sc scenario) sample(ctx context.Context, cluster Cluster, opts Options, label string, progress io.Writer, side func(*Figure) *Samples) error {
	values, err := sc.measure(ctx, cluster, opts)
	if err != nil {
		return fmt.Errorf("%s: %w", label, err)
	}
	var shown []string
	for i, value := range values {
		side(&sc.figures[i]).add(value)
		shown = append(shown, sc.figures[i].format(value))
	}
	fmt.Fprintf(progress, "%s: %s\n", label, strings.Join(shown, ", "))
	return nil
}

func (f *Figure) format(value float64) string {
	if f.Unit == milliseconds {
		return fmt.Sprintf("%.2f %s", value, f.Unit)
	}
	return fmt.Sprintf("%.0f%s", value, f.Unit)
}

// Print writes the report as a table.
func (r *Report) Print(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer table.Flush()
	for i, f := range r.Figures {
		head, line := "NAME\tWORKLOAD\tMEDIAN", fmt.Sprintf("%s\t%s\t%s", f.Name, f.Description, f.format(f.Measured.Median))
		if len(f.Baseline.Runs) > 0 {
			head, line = head+"\tBASELINE\tRATIO", fmt.Sprintf("%s\t%s\t%.2fx", line, f.format(f.Baseline.Median), f.Ratio)
		}
		if i == 0 {
			fmt.Fprintln(table, head)
		}
		fmt.Fprintln(table, line)
	}
}
