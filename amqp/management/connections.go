package management

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"slices"

	"github.com/warrenmq/warren/amqp/management/stats"
)

type connection struct {
	Name             string  `json:"name"`
	Node             string  `json:"node"`
	User             string  `json:"user"`
	Vhost            string  `json:"vhost"`
	State            string  `json:"state"`
	Type             string  `json:"type"`
	Protocol         string  `json:"protocol"`
	Host             string  `json:"host"`
	Port             uint16  `json:"port"`
	PeerHost         string  `json:"peer_host"`
	PeerPort         uint16  `json:"peer_port"`
	TLS              bool    `json:"ssl"`
	Mechanism        string  `json:"auth_mechanism"`
	ConnectedAt      int64   `json:"connected_at"`
	Heartbeat        uint16  `json:"timeout"`
	FrameMax         uint32  `json:"frame_max"`
	ChannelMax       uint16  `json:"channel_max"`
	Channels         int     `json:"channels"`
	ClientProperties table   `json:"client_properties"`
	ProvidedName     string  `json:"user_provided_name,omitempty"`
	Received         uint64  `json:"recv_oct"`
	ReceivedDetails  details `json:"recv_oct_details"`
	Sent             uint64  `json:"send_oct"`
	SentDetails      details `json:"send_oct_details"`
}

func hostAndPort(addr net.Addr) (string, uint16) {
	parsed, _ := netip.ParseAddrPort(addr.String()) // Connections are TCP.
	return parsed.Addr().String(), parsed.Port()
}

func showConnection(c stats.Connection) connection {
	properties := c.ClientProperties.Proto()
	shown := connection{
		Name: c.Name, Node: c.Node, User: c.User, Vhost: c.Vhost, State: "running", Type: "network", Protocol: "AMQP 0-9-1",
		TLS: c.TLS, Mechanism: c.Mechanism, ConnectedAt: c.Connected.UnixMilli(),
		Heartbeat: c.Tuning.Heartbeat, FrameMax: c.Tuning.FrameMax, ChannelMax: c.Tuning.ChannelMax, Channels: len(c.Channels),
		ClientProperties: table{properties}, ProvidedName: string(properties.Get("connection_name").GetText()),
		Received: c.BytesReceived, ReceivedDetails: detailsOf(c.ReceiveRate), Sent: c.BytesSent, SentDetails: detailsOf(c.SendRate),
	}
	shown.Host, shown.Port = hostAndPort(c.Local)
	shown.PeerHost, shown.PeerPort = hostAndPort(c.Peer)
	if c.Blocked {
		shown.State = "blocked"
	}
	return shown
}

func (r *request) selection() stats.Selection {
	return stats.Selection{Name: r.path["connection"], User: r.path["user"], Vhost: r.path["vhost"]}
}

func (r *request) othersRefusal() error {
	return refusal(http.StatusUnauthorized, "user '%s' may act only on their own connections", r.user.Name)
}

// connections lists the selected ones that the user sees: all for a monitor, and else their own.
func (r *request) connections(selection stats.Selection) ([]stats.Connection, error) {
	all := r.Stats.Connections(r.ctx, selection)
	if selection.Name != "" && len(all) == 0 {
		return nil, errNotFound
	}
	if r.hasTag(monitor) {
		return all, nil
	}
	own := slices.DeleteFunc(all, func(c stats.Connection) bool { return c.User != r.user.Name })
	if cmp.Or(selection.User, r.user.Name) != r.user.Name || selection.Name != "" && len(own) == 0 {
		return nil, r.othersRefusal()
	}
	return own, nil
}

func (r *request) listConnections() error {
	connections, err := r.connections(r.selection())
	if err != nil {
		return err
	}
	return replyList(r, connections, func(c stats.Connection) string { return c.Name }, showConnection)
}

func (r *request) getConnection() error {
	connections, err := r.connections(r.selection())
	if err != nil {
		return err
	}
	return reply(r, showConnection(connections[0]))
}

// closeConnections lets administrators close any, and others their own.
func (r *request) closeConnections() error {
	selection := r.selection()
	connections, err := r.connections(selection)
	if err != nil {
		return err
	}
	if !r.hasTag(admin) {
		if selection.Name != "" {
			selection.User = connections[0].User
		}
		if selection.User != r.user.Name {
			return r.othersRefusal()
		}
	}
	r.Stats.Close(r.ctx, selection, cmp.Or(r.http.Header.Get("X-Reason"), "Closed via management plugin"))
	return r.done(nil)
}
