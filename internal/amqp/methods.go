package amqp

// The class ids.
const (
	ClassConnection = 10
	ClassChannel    = 20
	ClassAccess     = 30
	ClassExchange   = 40
	ClassQueue      = 50
	ClassBasic      = 60
	ClassConfirm    = 85
	ClassTx         = 90
)

// The method ids.
const (
	IDConnectionStart          MethodID = ClassConnection<<16 | 10
	IDConnectionStartOk        MethodID = ClassConnection<<16 | 11
	IDConnectionSecure         MethodID = ClassConnection<<16 | 20
	IDConnectionSecureOk       MethodID = ClassConnection<<16 | 21
	IDConnectionTune           MethodID = ClassConnection<<16 | 30
	IDConnectionTuneOk         MethodID = ClassConnection<<16 | 31
	IDConnectionOpen           MethodID = ClassConnection<<16 | 40
	IDConnectionOpenOk         MethodID = ClassConnection<<16 | 41
	IDConnectionClose          MethodID = ClassConnection<<16 | 50
	IDConnectionCloseOk        MethodID = ClassConnection<<16 | 51
	IDConnectionBlocked        MethodID = ClassConnection<<16 | 60
	IDConnectionUnblocked      MethodID = ClassConnection<<16 | 61
	IDConnectionUpdateSecret   MethodID = ClassConnection<<16 | 70
	IDConnectionUpdateSecretOk MethodID = ClassConnection<<16 | 71
	IDChannelOpen              MethodID = ClassChannel<<16 | 10
	IDChannelOpenOk            MethodID = ClassChannel<<16 | 11
	IDChannelFlow              MethodID = ClassChannel<<16 | 20
	IDChannelFlowOk            MethodID = ClassChannel<<16 | 21
	IDChannelClose             MethodID = ClassChannel<<16 | 40
	IDChannelCloseOk           MethodID = ClassChannel<<16 | 41
	IDAccessRequest            MethodID = ClassAccess<<16 | 10
	IDAccessRequestOk          MethodID = ClassAccess<<16 | 11
	IDExchangeDeclare          MethodID = ClassExchange<<16 | 10
	IDExchangeDeclareOk        MethodID = ClassExchange<<16 | 11
	IDExchangeDelete           MethodID = ClassExchange<<16 | 20
	IDExchangeDeleteOk         MethodID = ClassExchange<<16 | 21
	IDExchangeBind             MethodID = ClassExchange<<16 | 30
	IDExchangeBindOk           MethodID = ClassExchange<<16 | 31
	IDExchangeUnbind           MethodID = ClassExchange<<16 | 40
	IDExchangeUnbindOk         MethodID = ClassExchange<<16 | 51
	IDQueueDeclare             MethodID = ClassQueue<<16 | 10
	IDQueueDeclareOk           MethodID = ClassQueue<<16 | 11
	IDQueueBind                MethodID = ClassQueue<<16 | 20
	IDQueueBindOk              MethodID = ClassQueue<<16 | 21
	IDQueuePurge               MethodID = ClassQueue<<16 | 30
	IDQueuePurgeOk             MethodID = ClassQueue<<16 | 31
	IDQueueDelete              MethodID = ClassQueue<<16 | 40
	IDQueueDeleteOk            MethodID = ClassQueue<<16 | 41
	IDQueueUnbind              MethodID = ClassQueue<<16 | 50
	IDQueueUnbindOk            MethodID = ClassQueue<<16 | 51
	IDBasicQos                 MethodID = ClassBasic<<16 | 10
	IDBasicQosOk               MethodID = ClassBasic<<16 | 11
	IDBasicConsume             MethodID = ClassBasic<<16 | 20
	IDBasicConsumeOk           MethodID = ClassBasic<<16 | 21
	IDBasicCancel              MethodID = ClassBasic<<16 | 30
	IDBasicCancelOk            MethodID = ClassBasic<<16 | 31
	IDBasicPublish             MethodID = ClassBasic<<16 | 40
	IDBasicReturn              MethodID = ClassBasic<<16 | 50
	IDBasicDeliver             MethodID = ClassBasic<<16 | 60
	IDBasicGet                 MethodID = ClassBasic<<16 | 70
	IDBasicGetOk               MethodID = ClassBasic<<16 | 71
	IDBasicGetEmpty            MethodID = ClassBasic<<16 | 72
	IDBasicAck                 MethodID = ClassBasic<<16 | 80
	IDBasicReject              MethodID = ClassBasic<<16 | 90
	IDBasicRecoverAsync        MethodID = ClassBasic<<16 | 100
	IDBasicRecover             MethodID = ClassBasic<<16 | 110
	IDBasicRecoverOk           MethodID = ClassBasic<<16 | 111
	IDBasicNack                MethodID = ClassBasic<<16 | 120
	IDConfirmSelect            MethodID = ClassConfirm<<16 | 10
	IDConfirmSelectOk          MethodID = ClassConfirm<<16 | 11
	IDTxSelect                 MethodID = ClassTx<<16 | 10
	IDTxSelectOk               MethodID = ClassTx<<16 | 11
	IDTxCommit                 MethodID = ClassTx<<16 | 20
	IDTxCommitOk               MethodID = ClassTx<<16 | 21
	IDTxRollback               MethodID = ClassTx<<16 | 30
	IDTxRollbackOk             MethodID = ClassTx<<16 | 31
)

var methods = map[MethodID]methodInfo{
	IDConnectionStart:          describe[ConnectionStart]("connection.start"),
	IDConnectionStartOk:        describe[ConnectionStartOk]("connection.start-ok"),
	IDConnectionSecure:         describe[ConnectionSecure]("connection.secure"),
	IDConnectionSecureOk:       describe[ConnectionSecureOk]("connection.secure-ok"),
	IDConnectionTune:           describe[ConnectionTune]("connection.tune"),
	IDConnectionTuneOk:         describe[ConnectionTuneOk]("connection.tune-ok"),
	IDConnectionOpen:           describe[ConnectionOpen]("connection.open"),
	IDConnectionOpenOk:         describe[ConnectionOpenOk]("connection.open-ok"),
	IDConnectionClose:          describe[ConnectionClose]("connection.close"),
	IDConnectionCloseOk:        describe[ConnectionCloseOk]("connection.close-ok"),
	IDConnectionBlocked:        describe[ConnectionBlocked]("connection.blocked"),
	IDConnectionUnblocked:      describe[ConnectionUnblocked]("connection.unblocked"),
	IDConnectionUpdateSecret:   describe[ConnectionUpdateSecret]("connection.update-secret"),
	IDConnectionUpdateSecretOk: describe[ConnectionUpdateSecretOk]("connection.update-secret-ok"),
	IDChannelOpen:              describe[ChannelOpen]("channel.open"),
	IDChannelOpenOk:            describe[ChannelOpenOk]("channel.open-ok"),
	IDChannelFlow:              describe[ChannelFlow]("channel.flow"),
	IDChannelFlowOk:            describe[ChannelFlowOk]("channel.flow-ok"),
	IDChannelClose:             describe[ChannelClose]("channel.close"),
	IDChannelCloseOk:           describe[ChannelCloseOk]("channel.close-ok"),
	IDAccessRequest:            describe[AccessRequest]("access.request"),
	IDAccessRequestOk:          describe[AccessRequestOk]("access.request-ok"),
	IDExchangeDeclare:          describe[ExchangeDeclare]("exchange.declare"),
	IDExchangeDeclareOk:        describe[ExchangeDeclareOk]("exchange.declare-ok"),
	IDExchangeDelete:           describe[ExchangeDelete]("exchange.delete"),
	IDExchangeDeleteOk:         describe[ExchangeDeleteOk]("exchange.delete-ok"),
	IDExchangeBind:             describe[ExchangeBind]("exchange.bind"),
	IDExchangeBindOk:           describe[ExchangeBindOk]("exchange.bind-ok"),
	IDExchangeUnbind:           describe[ExchangeUnbind]("exchange.unbind"),
	IDExchangeUnbindOk:         describe[ExchangeUnbindOk]("exchange.unbind-ok"),
	IDQueueDeclare:             describe[QueueDeclare]("queue.declare"),
	IDQueueDeclareOk:           describe[QueueDeclareOk]("queue.declare-ok"),
	IDQueueBind:                describe[QueueBind]("queue.bind"),
	IDQueueBindOk:              describe[QueueBindOk]("queue.bind-ok"),
	IDQueuePurge:               describe[QueuePurge]("queue.purge"),
	IDQueuePurgeOk:             describe[QueuePurgeOk]("queue.purge-ok"),
	IDQueueDelete:              describe[QueueDelete]("queue.delete"),
	IDQueueDeleteOk:            describe[QueueDeleteOk]("queue.delete-ok"),
	IDQueueUnbind:              describe[QueueUnbind]("queue.unbind"),
	IDQueueUnbindOk:            describe[QueueUnbindOk]("queue.unbind-ok"),
	IDBasicQos:                 describe[BasicQos]("basic.qos"),
	IDBasicQosOk:               describe[BasicQosOk]("basic.qos-ok"),
	IDBasicConsume:             describe[BasicConsume]("basic.consume"),
	IDBasicConsumeOk:           describe[BasicConsumeOk]("basic.consume-ok"),
	IDBasicCancel:              describe[BasicCancel]("basic.cancel"),
	IDBasicCancelOk:            describe[BasicCancelOk]("basic.cancel-ok"),
	IDBasicPublish:             describe[BasicPublish]("basic.publish"),
	IDBasicReturn:              describe[BasicReturn]("basic.return"),
	IDBasicDeliver:             describe[BasicDeliver]("basic.deliver"),
	IDBasicGet:                 describe[BasicGet]("basic.get"),
	IDBasicGetOk:               describe[BasicGetOk]("basic.get-ok"),
	IDBasicGetEmpty:            describe[BasicGetEmpty]("basic.get-empty"),
	IDBasicAck:                 describe[BasicAck]("basic.ack"),
	IDBasicReject:              describe[BasicReject]("basic.reject"),
	IDBasicRecoverAsync:        describe[BasicRecoverAsync]("basic.recover-async"),
	IDBasicRecover:             describe[BasicRecover]("basic.recover"),
	IDBasicRecoverOk:           describe[BasicRecoverOk]("basic.recover-ok"),
	IDBasicNack:                describe[BasicNack]("basic.nack"),
	IDConfirmSelect:            describe[ConfirmSelect]("confirm.select"),
	IDConfirmSelectOk:          describe[ConfirmSelectOk]("confirm.select-ok"),
	IDTxSelect:                 describe[TxSelect]("tx.select"),
	IDTxSelectOk:               describe[TxSelectOk]("tx.select-ok"),
	IDTxCommit:                 describe[TxCommit]("tx.commit"),
	IDTxCommitOk:               describe[TxCommitOk]("tx.commit-ok"),
	IDTxRollback:               describe[TxRollback]("tx.rollback"),
	IDTxRollbackOk:             describe[TxRollbackOk]("tx.rollback-ok"),
}
