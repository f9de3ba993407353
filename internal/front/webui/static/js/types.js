// The parts of the HTTP API's answers that the pages read. Only the type checker loads this file.

/** @typedef {Record<string, unknown>} Table An AMQP field table or a policy definition. */
/** @typedef {number | bigint} Integer One that a user has chosen, and that may thus need all its 64 bits. */
/** @typedef {{rate: number}} Rate */
/** @typedef {{[counter: `${string}_details`]: Rate | undefined}} MessageStats */
/** @typedef {{messages?: number, messages_ready?: number, messages_unacknowledged?: number, messages_delayed?: number, messages_dlx?: number}} Backlog */
/** @typedef {{vhost: string, name: string}} Named */

/**
 * @typedef {object} Storage Counters since the broker started, except for disk_bytes.
 * @property {number} syncs
 * @property {number} sync_seconds
 * @property {number} synced_messages
 * @property {number} raw_bytes
 * @property {number} stored_bytes
 * @property {number} disk_bytes
 */

/**
 * @typedef {object} Overview
 * @property {string} product_name
 * @property {string} product_version
 * @property {string} cluster_name
 * @property {{name: string}[]} exchange_types
 * @property {MessageStats} [message_stats]
 * @property {Backlog & {queues_without_figures?: number}} [queue_totals]
 * @property {string[]} [waiting_for]
 * @property {string[]} [unreachable_nodes]
 * @property {Partial<Record<"connections" | "channels" | "exchanges" | "queues" | "consumers", number>>} object_totals
 * @property {{protocol: string, ip_address: string, port: number}[]} [listeners]
 * @property {{node: string, resource: "memory" | "disk"}[]} [alarms]
 * @property {Storage} [storage]
 */

/**
 * @typedef {object} Declared What queues and exchanges have in common.
 * @property {string} vhost
 * @property {string} name
 * @property {string} type
 * @property {boolean} durable
 * @property {boolean} auto_delete
 * @property {boolean} [internal]
 * @property {boolean} [exclusive]
 * @property {Table} [arguments]
 * @property {string | null} [policy]
 * @property {string | null} [operator_policy]
 * @property {Table} [effective_policy_definition]
 * @property {string[]} [missing_exchanges] Its dead-letter or alternate exchange, if that does not exist.
 * @property {MessageStats} [message_stats]
 */

/** @typedef {Declared & {messages_delayed?: number}} Exchange */
/**
 * @typedef {Declared & Backlog & {
 *   state?: string, consumers?: number, busy_keys?: number, message_bytes?: number, oldest_message_age_ms?: number | null,
 *   consumer_details?: Consumer[], node: string, members?: string[], online?: string[], lag?: number, member_status?: Member[],
 *   first_offset?: number, next_offset?: number, consumer_lag?: number,
 *   deduplication_ids?: number, duplicates_dropped?: number,
 *   messages_retained?: number, message_bytes_retained?: number, oldest_retained_age_ms?: number,
 *   retention_age_ms?: number, retention_bytes?: number,
 * }} Queue
 */
/** @typedef {{node: string, state: string, lag?: number}} Member */

/**
 * A node that does not answer lacks the optional figures.
 * @typedef {{
 *   name: string, running: boolean, joined: boolean, being_drained: boolean, metadata_leader: boolean,
 *   queue_leaders: number, queue_replicas: number, unreplicated_queues: number, cluster_address?: string, failure?: string,
 *   sockets_used?: number, mem_used?: number, disk_free?: number, uptime?: number, mem_alarm?: boolean, disk_free_alarm?: boolean,
 * }} ClusterNode
 */

/**
 * @typedef {object} Binding
 * @property {string} vhost
 * @property {string} source
 * @property {string} destination
 * @property {"queue" | "exchange"} destination_type
 * @property {string} routing_key
 * @property {Table} arguments
 * @property {string} properties_key
 */

/**
 * @typedef {object} Message
 * @property {string} exchange
 * @property {string} routing_key
 * @property {boolean} redelivered
 * @property {Table} properties
 * @property {string} payload
 * @property {number} payload_bytes
 * @property {"string" | "base64"} payload_encoding
 * @property {number} [message_count] How many are behind it. A search does not know.
 * @property {string[][]} [timestamps] The paths of those among the properties.
 */

/** @typedef {{queue: string, reason: string}} Death */
/** @typedef {{state: string, arrived_at?: string, retry_at?: string, ended_at?: string}} Life */
/** @typedef {Message & Life & {id: string, last_death?: Death, first_death?: Death}} Browsed */

/**
 * @typedef {Record<"total" | "scanned" | "replayed" | "bytes" | "not_permitted" | "gone" | "damaged" | "no_room", number>
 *   & {to: string, done: boolean, resume?: string, error?: string, reason?: string}} Replay
 */

/**
 * @typedef {object} Connection
 * @property {string} name
 * @property {string} vhost
 * @property {string} user
 * @property {string} [state]
 * @property {string} node
 * @property {string} [protocol]
 * @property {boolean} [ssl]
 * @property {number} [channels]
 * @property {number} [timeout]
 * @property {number} [frame_max]
 * @property {number} [connected_at]
 * @property {Rate} [recv_oct_details]
 * @property {Rate} [send_oct_details]
 * @property {Table} [client_properties]
 * @property {string} [container_id]
 */

/**
 * A link of AMQP 1.0.
 * @typedef {object} SessionLink
 * @property {number} channel_number
 * @property {number} handle
 * @property {string} link_name
 * @property {"sender" | "receiver"} role The client's.
 * @property {string | null} address
 * @property {number} credit
 * @property {number} delivery_count
 * @property {number} unsettled
 * @property {{name: string, value: string}[]} [filter]
 */

/**
 * @typedef {object} Channel
 * @property {number} number
 * @property {boolean} [confirm]
 * @property {boolean} [transactional]
 * @property {number} [consumer_count]
 * @property {number} [prefetch_count]
 * @property {number} [messages_unacknowledged]
 * @property {MessageStats} [message_stats]
 */

/**
 * @typedef {object} Consumer
 * @property {string} consumer_tag
 * @property {Named} queue
 * @property {{name?: string, connection_name?: string, number?: number}} channel_details
 * @property {boolean} ack_required
 * @property {boolean} exclusive
 * @property {boolean} active
 * @property {number} prefetch_count
 * @property {string} [client_name]
 * @property {number} [messages_unacknowledged]
 * @property {MessageStats} [message_stats]
 * @property {boolean} [slow]
 */

/** @typedef {{uri: string, address?: string, queue?: string, exchange?: string, routing_key?: string}} LinkEnd */
/**
 * A shovel or a federation link. It has figures only while it runs.
 * @typedef {Named & {
 *   kind: "shovel" | "queue-federation" | "exchange-federation", state: "stopped" | "starting" | "running" | "terminated",
 *   source: LinkEnd, destination: LinkEnd, protected: boolean, id?: string, upstream?: string, policy?: string,
 *   node?: string, since?: number, reason?: string, held_up_by?: string,
 *   forwarded?: number, pending?: number, unconfirmed?: number, backlog?: number, remaining?: number,
 * }} Link
 */
/** @typedef {Named & {value: Table | null}} Upstream */

/** @typedef {"administrator" | "policymaker" | "monitoring"} Tag */
/** @typedef {{name: string, tags: string[], password_hash?: string, hashing_algorithm?: string}} User */
/** @typedef {{user: string, vhost: string, configure: string, write: string, read: string}} Permission */
/** @typedef {{user: string, vhost: string, exchange: string, write: string, read: string}} TopicPermission */
/** @typedef {Backlog & {name: string, description?: string, tags?: string[], default_queue_type?: string}} Vhost */
/**
 * @typedef {Named & {
 *   pattern: string, "apply-to": string, priority: Integer, definition: Table,
 *   not_in_effect?: string[], missing_exchanges?: string[], warnings?: string[],
 * }} Policy
 */

/** @typedef {{kind: string, vhost?: string, name: string, reason: string}} Problem */
/** @typedef {{old?: Table, new?: Table}} Values The settings that differ. */
/** @typedef {Values & {action: string, kind: string, vhost?: string, name: string}} Change */
/** @typedef {{messages_lost: number, retained_lost: number, may_be_more: boolean, consumers_cut_off: number}} Losses */
/**
 * What a request would do.
 * @typedef {Losses & {
 *   plan: string, consequences: string[], locks_out: boolean, changes: Change[],
 *   queues: (Named & Losses & Values & {effect: string})[], queue_count: number,
 *   consumers: {queue: string, user: string, from: string, count: number}[],
 *   dependents: {kind: string, name: string, effect: string}[], dependent_count: number,
 * }} Preview
 */

export {};
