package wire

const (
	classConnection = 10
	classChannel    = 20
	classAccess     = 30
	classExchange   = 40
	classQueue      = 50
	classBasic      = 60
	classConfirm    = 85
	classTx         = 90
)

// The id of each method.
const (
	IDConnectionStart          MethodID = classConnection<<16 | 10
	IDConnectionStartOk        MethodID = classConnection<<16 | 11
	IDConnectionSecure         MethodID = classConnection<<16 | 20
	IDConnectionSecureOk       MethodID = classConnection<<16 | 21
	IDConnectionTune           MethodID = classConnection<<16 | 30
	IDConnectionTuneOk         MethodID = classConnection<<16 | 31
	IDConnectionOpen           MethodID = classConnection<<16 | 40
	IDConnectionOpenOk         MethodID = classConnection<<16 | 41
	IDConnectionClose          MethodID = classConnection<<16 | 50
	IDConnectionCloseOk        MethodID = classConnection<<16 | 51
	IDConnectionBlocked        MethodID = classConnection<<16 | 60
	IDConnectionUnblocked      MethodID = classConnection<<16 | 61
	IDConnectionUpdateSecret   MethodID = classConnection<<16 | 70
	IDConnectionUpdateSecretOk MethodID = classConnection<<16 | 71

	IDChannelOpen    MethodID = classChannel<<16 | 10
	IDChannelOpenOk  MethodID = classChannel<<16 | 11
	IDChannelFlow    MethodID = classChannel<<16 | 20
	IDChannelFlowOk  MethodID = classChannel<<16 | 21
	IDChannelClose   MethodID = classChannel<<16 | 40
	IDChannelCloseOk MethodID = classChannel<<16 | 41

	IDAccessRequest   MethodID = classAccess<<16 | 10
	IDAccessRequestOk MethodID = classAccess<<16 | 11

	IDExchangeDeclare   MethodID = classExchange<<16 | 10
	IDExchangeDeclareOk MethodID = classExchange<<16 | 11
	IDExchangeDelete    MethodID = classExchange<<16 | 20
	IDExchangeDeleteOk  MethodID = classExchange<<16 | 21
	IDExchangeBind      MethodID = classExchange<<16 | 30
	IDExchangeBindOk    MethodID = classExchange<<16 | 31
	IDExchangeUnbind    MethodID = classExchange<<16 | 40
	IDExchangeUnbindOk  MethodID = classExchange<<16 | 51

	IDQueueDeclare   MethodID = classQueue<<16 | 10
	IDQueueDeclareOk MethodID = classQueue<<16 | 11
	IDQueueBind      MethodID = classQueue<<16 | 20
	IDQueueBindOk    MethodID = classQueue<<16 | 21
	IDQueuePurge     MethodID = classQueue<<16 | 30
	IDQueuePurgeOk   MethodID = classQueue<<16 | 31
	IDQueueDelete    MethodID = classQueue<<16 | 40
	IDQueueDeleteOk  MethodID = classQueue<<16 | 41
	IDQueueUnbind    MethodID = classQueue<<16 | 50
	IDQueueUnbindOk  MethodID = classQueue<<16 | 51

	IDBasicQos          MethodID = classBasic<<16 | 10
	IDBasicQosOk        MethodID = classBasic<<16 | 11
	IDBasicConsume      MethodID = classBasic<<16 | 20
	IDBasicConsumeOk    MethodID = classBasic<<16 | 21
	IDBasicCancel       MethodID = classBasic<<16 | 30
	IDBasicCancelOk     MethodID = classBasic<<16 | 31
	IDBasicPublish      MethodID = classBasic<<16 | 40
	IDBasicReturn       MethodID = classBasic<<16 | 50
	IDBasicDeliver      MethodID = classBasic<<16 | 60
	IDBasicGet          MethodID = classBasic<<16 | 70
	IDBasicGetOk        MethodID = classBasic<<16 | 71
	IDBasicGetEmpty     MethodID = classBasic<<16 | 72
	IDBasicAck          MethodID = classBasic<<16 | 80
	IDBasicReject       MethodID = classBasic<<16 | 90
	IDBasicRecoverAsync MethodID = classBasic<<16 | 100
	IDBasicRecover      MethodID = classBasic<<16 | 110
	IDBasicRecoverOk    MethodID = classBasic<<16 | 111
	IDBasicNack         MethodID = classBasic<<16 | 120

	IDConfirmSelect   MethodID = classConfirm<<16 | 10
	IDConfirmSelectOk MethodID = classConfirm<<16 | 11

	IDTxSelect     MethodID = classTx<<16 | 10
	IDTxSelectOk   MethodID = classTx<<16 | 11
	IDTxCommit     MethodID = classTx<<16 | 20
	IDTxCommitOk   MethodID = classTx<<16 | 21
	IDTxRollback   MethodID = classTx<<16 | 30
	IDTxRollbackOk MethodID = classTx<<16 | 31
)

var methods = map[MethodID]struct {
	name  string
	blank func() Method
}{
	IDConnectionStart:          {"connection.start", blank[ConnectionStart]},
	IDConnectionStartOk:        {"connection.start-ok", blank[ConnectionStartOk]},
	IDConnectionSecure:         {"connection.secure", blank[ConnectionSecure]},
	IDConnectionSecureOk:       {"connection.secure-ok", blank[ConnectionSecureOk]},
	IDConnectionTune:           {"connection.tune", blank[ConnectionTune]},
	IDConnectionTuneOk:         {"connection.tune-ok", blank[ConnectionTuneOk]},
	IDConnectionOpen:           {"connection.open", blank[ConnectionOpen]},
	IDConnectionOpenOk:         {"connection.open-ok", blank[ConnectionOpenOk]},
	IDConnectionClose:          {"connection.close", blank[ConnectionClose]},
	IDConnectionCloseOk:        {"connection.close-ok", blank[ConnectionCloseOk]},
	IDConnectionBlocked:        {"connection.blocked", blank[ConnectionBlocked]},
	IDConnectionUnblocked:      {"connection.unblocked", blank[ConnectionUnblocked]},
	IDConnectionUpdateSecret:   {"connection.update-secret", blank[ConnectionUpdateSecret]},
	IDConnectionUpdateSecretOk: {"connection.update-secret-ok", blank[ConnectionUpdateSecretOk]},
	IDChannelOpen:              {"channel.open", blank[ChannelOpen]},
	IDChannelOpenOk:            {"channel.open-ok", blank[ChannelOpenOk]},
	IDChannelFlow:              {"channel.flow", blank[ChannelFlow]},
	IDChannelFlowOk:            {"channel.flow-ok", blank[ChannelFlowOk]},
	IDChannelClose:             {"channel.close", blank[ChannelClose]},
	IDChannelCloseOk:           {"channel.close-ok", blank[ChannelCloseOk]},
	IDAccessRequest:            {"access.request", blank[AccessRequest]},
	IDAccessRequestOk:          {"access.request-ok", blank[AccessRequestOk]},
	IDExchangeDeclare:          {"exchange.declare", blank[ExchangeDeclare]},
	IDExchangeDeclareOk:        {"exchange.declare-ok", blank[ExchangeDeclareOk]},
	IDExchangeDelete:           {"exchange.delete", blank[ExchangeDelete]},
	IDExchangeDeleteOk:         {"exchange.delete-ok", blank[ExchangeDeleteOk]},
	IDExchangeBind:             {"exchange.bind", blank[ExchangeBind]},
	IDExchangeBindOk:           {"exchange.bind-ok", blank[ExchangeBindOk]},
	IDExchangeUnbind:           {"exchange.unbind", blank[ExchangeUnbind]},
	IDExchangeUnbindOk:         {"exchange.unbind-ok", blank[ExchangeUnbindOk]},
	IDQueueDeclare:             {"queue.declare", blank[QueueDeclare]},
	IDQueueDeclareOk:           {"queue.declare-ok", blank[QueueDeclareOk]},
	IDQueueBind:                {"queue.bind", blank[QueueBind]},
	IDQueueBindOk:              {"queue.bind-ok", blank[QueueBindOk]},
	IDQueuePurge:               {"queue.purge", blank[QueuePurge]},
	IDQueuePurgeOk:             {"queue.purge-ok", blank[QueuePurgeOk]},
	IDQueueDelete:              {"queue.delete", blank[QueueDelete]},
	IDQueueDeleteOk:            {"queue.delete-ok", blank[QueueDeleteOk]},
	IDQueueUnbind:              {"queue.unbind", blank[QueueUnbind]},
	IDQueueUnbindOk:            {"queue.unbind-ok", blank[QueueUnbindOk]},
	IDBasicQos:                 {"basic.qos", blank[BasicQos]},
	IDBasicQosOk:               {"basic.qos-ok", blank[BasicQosOk]},
	IDBasicConsume:             {"basic.consume", blank[BasicConsume]},
	IDBasicConsumeOk:           {"basic.consume-ok", blank[BasicConsumeOk]},
	IDBasicCancel:              {"basic.cancel", blank[BasicCancel]},
	IDBasicCancelOk:            {"basic.cancel-ok", blank[BasicCancelOk]},
	IDBasicPublish:             {"basic.publish", blank[BasicPublish]},
	IDBasicReturn:              {"basic.return", blank[BasicReturn]},
	IDBasicDeliver:             {"basic.deliver", blank[BasicDeliver]},
	IDBasicGet:                 {"basic.get", blank[BasicGet]},
	IDBasicGetOk:               {"basic.get-ok", blank[BasicGetOk]},
	IDBasicGetEmpty:            {"basic.get-empty", blank[BasicGetEmpty]},
	IDBasicAck:                 {"basic.ack", blank[BasicAck]},
	IDBasicReject:              {"basic.reject", blank[BasicReject]},
	IDBasicRecoverAsync:        {"basic.recover-async", blank[BasicRecoverAsync]},
	IDBasicRecover:             {"basic.recover", blank[BasicRecover]},
	IDBasicRecoverOk:           {"basic.recover-ok", blank[BasicRecoverOk]},
	IDBasicNack:                {"basic.nack", blank[BasicNack]},
	IDConfirmSelect:            {"confirm.select", blank[ConfirmSelect]},
	IDConfirmSelectOk:          {"confirm.select-ok", blank[ConfirmSelectOk]},
	IDTxSelect:                 {"tx.select", blank[TxSelect]},
	IDTxSelectOk:               {"tx.select-ok", blank[TxSelectOk]},
	IDTxCommit:                 {"tx.commit", blank[TxCommit]},
	IDTxCommitOk:               {"tx.commit-ok", blank[TxCommitOk]},
	IDTxRollback:               {"tx.rollback", blank[TxRollback]},
	IDTxRollbackOk:             {"tx.rollback-ok", blank[TxRollbackOk]},
}

func blank[M any, P interface {
	*M
	Method
}]() Method {
	return P(new(M))
}
