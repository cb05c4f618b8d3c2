package stats

import (
	"context"
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster/forward"
	"github.com/warrenmq/warren/fsm/queue"
	"github.com/warrenmq/warren/proto/metapb"
)

// A shard between two leaders is asked for again, this often and this soon.
const (
	leaderRetries    = 3
	leaderRetryDelay = 100 * time.Millisecond
)

const shardsCall call[shardQuery, []shardReport] = "stats.shards.1"

// Column is a figure, or its rate, by which queues can be ranked.
type Column struct {
	Figure Figure
	Rate   bool
}

type shardQuery struct {
	// Queues lists the wanted queues by shard.
	Queues  map[uint64][]uint64
	Ranks   []Column
	ByVhost bool
}

type shardReport struct {
	ID     uint64
	Total  Figures
	Queues map[uint64]Figures
	Vhosts map[string]Figures
	// Ranked lists the queues whose rank is not zero, and Ranks those ranks.
	Ranked []uint64
	Ranks  []float64
}

func (c *Collector) reportShards(query shardQuery) (reports []shardReport, _ error) {
	for _, shard := range c.Cluster.Links().Led() {
		reports = append(reports, c.reportShard(shard, query))
	}
	return reports, nil
}

func (c *Collector) reportShard(shard *forward.Shard, query shardQuery) shardReport {
	meter, totals := c.shards.meter(shard.ID), shard.Machine.Totals()
	report := shardReport{ID: shard.ID, Total: meter.total(&totals.Counts), Queues: map[uint64]Figures{}, Vhosts: map[string]Figures{}}
	for _, id := range query.Queues[shard.ID] {
		if stats, ok := shard.Machine.Stats(id); ok && stats.Counts != (queue.Counts{}) {
			report.Queues[id] = meter.queue(&stats)
		}
	}
	for _, column := range query.Ranks {
		shard.Machine.EachStats(func(stats queue.Stats) {
			rank := float64(valuesOf(&stats.Counts)[column.Figure])
			if column.Rate {
				rank = meter.queue(&stats).Rate[column.Figure]
			}
			if rank != 0 {
				report.Ranked, report.Ranks = append(report.Ranked, stats.Queue), append(report.Ranks, rank)
			}
		})
	}
	if query.ByVhost {
		shard.Machine.EachStats(func(stats queue.Stats) {
			if stats.Counts == (queue.Counts{}) {
				return
			}
			if q := c.Cluster.Meta().QueueByID(stats.Queue); q != nil {
				sum := report.Vhosts[q.Vhost]
				sum.Add(meter.queue(&stats))
				report.Vhosts[q.Vhost] = sum
			}
		})
	}
	return report
}

// surveyShards returns a report for each shard whose leader answered.
func (c *Collector) surveyShards(ctx context.Context, query shardQuery) map[uint64]shardReport {
	found := map[uint64]shardReport{}
	for attempt := 0; ; attempt++ {
		for node, reports := range shardsCall.survey(ctx, c, query) {
			for _, report := range reports {
				// A leader that has been replaced may not know it yet.
				_, taken := found[report.ID]
				if leader, _, _ := c.Cluster.ShardInfo(report.ID); !taken || leader == node {
					found[report.ID] = report
				}
			}
		}
		if attempt == leaderRetries || !c.expectsMore(found) || !pause(ctx, leaderRetryDelay) {
			return found
		}
	}
}

// expectsMore reports whether a shard that gave no report has the majority to elect a leader.
func (c *Collector) expectsMore(found map[uint64]shardReport) bool {
	for _, group := range c.Cluster.Groups() {
		if _, ok := found[group.ID]; !ok && group.ID != 0 && Spare(group) >= 0 {
			return true
		}
	}
	return false
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Queues returns the figures of each queue, or nil for one whose leader did not answer.
func (c *Collector) Queues(ctx context.Context, queues []*metapb.Queue) []*Figures {
	query := shardQuery{Queues: map[uint64][]uint64{}}
	for _, q := range queues {
		query.Queues[q.Shard] = append(query.Queues[q.Shard], q.Id)
	}
	reports, figures := c.surveyShards(ctx, query), make([]*Figures, len(queues))
	for i, q := range queues {
		if report, ok := reports[q.Shard]; ok {
			figures[i] = new(report.Queues[q.Id])
		}
	}
	return figures
}

// Rank returns each queue's value in a column.
func (c *Collector) Rank(ctx context.Context, queues []*metapb.Queue, column Column) []float64 {
	reports, ranks := c.surveyShards(ctx, shardQuery{Ranks: []Column{column}}), make([]float64, len(queues))
	ranked, values := map[uint64][]uint64{}, map[uint64][]float64{}
	for id, report := range reports {
		ranked[id], values[id] = report.Ranked, report.Ranks
	}
	for i, q := range queues {
		if at, found := slices.BinarySearch(ranked[q.Shard], q.Id); found {
			ranks[i] = values[q.Shard][at]
		}
	}
	return ranks
}

// Total sums up all queues, deleted ones included, without walking them.
func (c *Collector) Total(ctx context.Context) (total Figures) {
	for _, report := range c.surveyShards(ctx, shardQuery{}) {
		total.Add(report.Total)
	}
	return total
}

// Vhosts sums up the queues of each vhost.
func (c *Collector) Vhosts(ctx context.Context) map[string]Figures {
	sums := map[string]Figures{}
	for _, report := range c.surveyShards(ctx, shardQuery{ByVhost: true}) {
		for vhost, part := range report.Vhosts {
			part.Add(sums[vhost])
			sums[vhost] = part
		}
	}
	return sums
}
