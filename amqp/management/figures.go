package management

import (
	"math"

	"github.com/warrenmq/warren/amqp/management/stats"
)

type details struct {
	Rate float64 `json:"rate"`
}

func detailsOf(rate float64) details { return details{math.Round(rate*10) / 10} }

// depth is how many messages some queues hold.
type depth struct {
	Messages        int64   `json:"messages"`
	MessagesDetails details `json:"messages_details"`
	Ready           int64   `json:"messages_ready"`
	ReadyDetails    details `json:"messages_ready_details"`
	Unacked         int64   `json:"messages_unacknowledged"`
	UnackedDetails  details `json:"messages_unacknowledged_details"`
}

func depthOf(f *stats.Figures) depth {
	return depth{
		f.Value[stats.Messages], detailsOf(f.Rate[stats.Messages]),
		f.Value[stats.Ready], detailsOf(f.Rate[stats.Ready]),
		f.Value[stats.Unacked], detailsOf(f.Rate[stats.Unacked]),
	}
}

// messageStats is how many messages have passed through some queues or a channel.
type messageStats struct {
	Publish           int64   `json:"publish"`
	PublishDetails    details `json:"publish_details"`
	Deliver           int64   `json:"deliver"`
	DeliverDetails    details `json:"deliver_details"`
	DeliverGet        int64   `json:"deliver_get"`
	DeliverGetDetails details `json:"deliver_get_details"`
	Ack               int64   `json:"ack"`
	AckDetails        details `json:"ack_details"`
}

type queueStats struct {
	messageStats
	Redeliver         int64   `json:"redeliver"`
	RedeliverDetails  details `json:"redeliver_details"`
	DeadLetter        int64   `json:"dead_letter"`
	DeadLetterDetails details `json:"dead_letter_details"`
	Drop              int64   `json:"drop"`
	DropDetails       details `json:"drop_details"`
}

func queueStatsOf(f *stats.Figures) queueStats {
	return queueStats{
		messageStats{
			f.Value[stats.Published], detailsOf(f.Rate[stats.Published]),
			f.Value[stats.Delivered], detailsOf(f.Rate[stats.Delivered]),
			f.Value[stats.Delivered], detailsOf(f.Rate[stats.Delivered]),
			f.Value[stats.Acked], detailsOf(f.Rate[stats.Acked]),
		},
		f.Value[stats.Redelivered], detailsOf(f.Rate[stats.Redelivered]),
		f.Value[stats.DeadLettered], detailsOf(f.Rate[stats.DeadLettered]),
		f.Value[stats.Dropped], detailsOf(f.Rate[stats.Dropped]),
	}
}

// figureColumns names the figures as queues show them. With "_details.rate" after it, a name means the rate.
var figureColumns = map[string]stats.Figure{
	"messages": stats.Messages, "messages_ready": stats.Ready, "messages_unacknowledged": stats.Unacked, "messages_delayed": stats.Delayed,
	"message_bytes": stats.Bytes, "message_bytes_ready": stats.ReadyBytes, "message_bytes_unacknowledged": stats.UnackedBytes,
	"consumers": stats.Consumers, "message_stats.publish": stats.Published, "message_stats.deliver": stats.Delivered,
	"message_stats.deliver_get": stats.Delivered, "message_stats.ack": stats.Acked, "message_stats.redeliver": stats.Redelivered,
	"message_stats.dead_letter": stats.DeadLettered, "message_stats.drop": stats.Dropped,
}
