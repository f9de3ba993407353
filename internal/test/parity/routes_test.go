//go:build parity

package parity

// Each line is a request: a method, a path under /api/, and perhaps a body. The answers are compared by
// their shapes, and also by their values if the line begins with =. A word with $ is one of placeholders.

// reads has each route of RabbitMQ 4.2 that takes a GET, for objects that exist, that are empty and that are missing.
const reads = `
GET overview
GET overview?disable_stats=true
GET overview?columns=rabbitmq_version,cluster_name
GET version
GET cluster-name
GET extensions
GET config/effective
GET whoami
GET auth
GET auth/hash_password/secret
GET auth/attempts/$NODE
GET auth/attempts/$NODE/source
GET auth/attempts/missing
GET feature-flags
GET deprecated-features
GET deprecated-features/used
GET unheard-of

GET nodes
GET nodes?columns=name,running
GET nodes/$NODE
GET nodes/$NODE?memory=true&binary=true&columns=name,memory,binary
GET nodes/$NODE/memory
GET nodes/$NODE/memory/relative
GET nodes/$NODE/memory/ets
GET nodes/$NODE/memory/ets/relative
GET nodes/$NODE/memory/ets/missing
GET nodes/$NODE/memory/ets/missing/relative
GET nodes/missing
GET nodes/missing/memory
GET nodes/missing/memory/ets

GET definitions
GET all-configuration
GET definitions/$V
GET definitions/$EMPTY
GET definitions/missing

GET parameters
GET parameters/vhost-limits
= GET parameters/vhost-limits/$V
= GET parameters/vhost-limits/$V/limits
= GET parameters/vhost-limits/$EMPTY
= GET parameters/operator_policy/$V
= GET parameters/policy/$V
= GET parameters/missing
GET parameters/vhost-limits/missing
GET parameters/vhost-limits/$V/missing
GET global-parameters
= GET global-parameters/$GLOBAL
GET global-parameters/missing

GET policies
= GET policies/$V
= GET policies/$V/bounded
= GET policies/$EMPTY
GET policies/missing
GET policies/$V/missing
GET operator-policies
= GET operator-policies/$V
= GET operator-policies/$V/capped
= GET operator-policies/$EMPTY
GET operator-policies/missing
GET operator-policies/$V/missing

GET vhost-limits
= GET vhost-limits/$V
= GET vhost-limits/$EMPTY
GET vhost-limits/missing
GET user-limits
= GET user-limits/$USER
= GET user-limits/$IDLE
GET user-limits/missing

GET connections
GET connections?page=1&page_size=10
GET connections/$CONNECTION
GET connections/$CONNECTION/channels
GET connections/$CONNECTION/sessions
GET connections/missing
GET connections/missing/channels
GET connections/missing/sessions
GET connections/username/$USER
GET connections/username/$IDLE
GET connections/username/missing
GET channels
GET channels?page=1
GET channels/$CHANNEL
GET channels/missing
GET consumers
GET consumers/$V
GET consumers/$EMPTY
GET consumers/missing

GET exchanges
GET exchanges/$V
GET exchanges/$V?disable_stats=true
= GET exchanges/$V?columns=name,type,durable,internal&name=^(orders|audit|amq.direct|amq.match)$&use_regex=true&page=1
GET exchanges/$EMPTY
GET exchanges/missing
GET exchanges/$V/orders
GET exchanges/$V/audit
GET exchanges/$V/amq.default
= GET exchanges/$V/orders?columns=message_stats.publish_in,message_stats.publish_out
GET exchanges/$V/missing
GET exchanges/$V/orders/bindings/source
GET exchanges/$V/amq.default/bindings/source
= GET exchanges/$V/orders/bindings/destination
= GET exchanges/$V/audit/bindings/destination
GET exchanges/$V/missing/bindings/source
GET exchanges/$V/missing/bindings/destination
GET exchanges/missing/orders/bindings/source

GET queues
GET queues/detailed
GET queues/$V
GET queues/$V/
GET queues/$EMPTY
GET queues/missing
GET queues/$V/classic
GET queues/$V/quorum
GET queues/$V/idle
GET queues/$V/missing
GET queues/missing/classic
GET queues/$V?disable_stats=true
GET queues/$V?disable_stats=true&enable_queue_totals=true
GET queues/$V/idle?lengths_age=20&lengths_incr=10&columns=messages_details
= GET queues/$V?columns=name,type,arguments,policy,operator_policy,effective_policy_definition,consumers
= GET queues/$V?columns=name,messages,messages_ready,messages_unacknowledged,message_bytes,message_bytes_ready
= GET queues/$V/classic?columns=message_stats.publish,message_stats.ack,message_stats.redeliver,message_stats.deliver_get
= GET queues/$V/quorum?columns=message_stats.deliver,message_stats.deliver_no_ack,message_stats.get,message_stats.get_no_ack
= GET queues/$V/idle?columns=message_stats.get_empty
= GET queues/$V?columns=unheard_of
= GET queues/$V?columns=name&sort=name&sort_reverse=true
= GET queues/$V?columns=name&sort=messages
= GET queues/$V?columns=name&name=ass
= GET queues/$V?columns=name&page=1&page_size=2
= GET queues/$V?columns=name&page=2&page_size=2
= GET queues/$V?columns=name&page=1&name=ASS
= GET queues/$V?columns=name&page=1&name=^q&use_regex=true&pagination=false
= GET queues/$V?columns=name&page=1&name=missing
GET queues/$V?columns=name&page=1&name=(&use_regex=true
= GET queues/$V?columns=name&page_size=2
= GET queues/$EMPTY?page=1
GET queues/$V?page=3&page_size=2
GET queues/$V?page=0
GET queues/$V?page=one
GET queues/$V?page=1&page_size=501
= GET queues/$V/classic/bindings
GET queues/$V/missing/bindings
GET queues/quorum/$V/quorum/status
GET queues/quorum/$V/classic/status
GET queues/quorum/$V/missing/status

GET bindings
GET bindings/$V
GET bindings/$EMPTY
GET bindings/missing
= GET bindings/$V/e/orders/q/classic
= GET bindings/$V/e/orders/e/audit
= GET bindings/$V/e/orders/q/idle
GET bindings/$V/e/orders/q/missing
GET bindings/$V/e/missing/q/classic
= GET bindings/$V/e/orders/q/classic/order.%252A
GET bindings/$V/e/orders/q/classic/missing

GET vhosts
GET vhosts?page=1&columns=name
GET vhosts/$V
GET vhosts/$EMPTY
GET vhosts/missing
GET vhosts/$V/deletion/protection
GET vhosts/$V/permissions
= GET vhosts/$V/topic-permissions
GET vhosts/$V/connections
GET vhosts/$V/channels
= GET vhosts/$EMPTY/permissions
= GET vhosts/$EMPTY/topic-permissions
= GET vhosts/$EMPTY/connections
= GET vhosts/$EMPTY/channels
GET vhosts/missing/permissions
GET vhosts/missing/topic-permissions
GET vhosts/missing/connections
GET vhosts/missing/channels

GET users
GET users?page=1&columns=name
GET users/without-permissions
GET users/$USER
GET users/$IDLE
GET users/missing
= GET users/$USER/permissions
= GET users/$USER/topic-permissions
= GET users/$IDLE/permissions
= GET users/$IDLE/topic-permissions
GET users/missing/permissions
GET users/missing/topic-permissions
GET permissions
= GET permissions/$V/$USER
GET permissions/$V/$IDLE
GET permissions/$V/missing
GET permissions/missing/$USER
GET topic-permissions
= GET topic-permissions/$V/$USER
= GET topic-permissions/$V/$USER/orders
GET topic-permissions/$V/$IDLE
GET topic-permissions/$V/missing

GET aliveness-test/$V
GET aliveness-test/missing
GET healthchecks/node
GET healthchecks/node/$NODE
GET healthchecks/node/missing
GET health/checks/alarms
GET health/checks/local-alarms
GET health/checks/metadata-store/initialized
GET health/checks/metadata-store/initialized/with-data
GET health/checks/certificate-expiration/1/days
GET health/checks/certificate-expiration/1/ages
GET health/checks/certificate-expiration/one/days
GET health/checks/port-listener/$PORT
GET health/checks/port-listener/1
GET health/checks/port-listener/one
GET health/checks/protocol-listener/amqp
GET health/checks/protocol-listener/amqp091,http
GET health/checks/protocol-listener/mqtt
GET health/checks/virtual-hosts
GET health/checks/quorum-queues-without-elected-leaders/all-vhosts/
GET health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/.%2A
GET health/checks/quorum-queues-without-elected-leaders/vhost/$V/
GET health/checks/quorum-queues-without-elected-leaders/vhost/$V/pattern/.%2A
GET health/checks/node-is-quorum-critical
GET health/checks/is-in-service
GET health/checks/below-node-connection-limit
GET health/checks/ready-to-serve-clients
GET health/checks/reached-target-cluster-size
`

// changes has each route that takes another method. They run in order.
const changes = `
PUT cluster-name {"name":"$CLUSTER"}
PUT cluster-name {}
PUT feature-flags/quorum_queue/enable {}
PUT feature-flags/missing/enable {}
POST overview {}

PUT vhosts/$NEW {"description":"first","tags":"a,b","default_queue_type":"quorum"}
= GET vhosts/$NEW?columns=description,tags,default_queue_type,protected_from_deletion
PUT vhosts/$NEW {"description":"","tags":""}
= GET vhosts/$NEW?columns=description,tags,default_queue_type,protected_from_deletion
PUT vhosts/$NEW {"default_queue_type":"unheard_of_type"}
POST vhosts/$NEW/start/$NODE {}
POST vhosts/$NEW/start/missing {}
POST vhosts/$NEW/deletion/protection
DELETE vhosts/$NEW
DELETE vhosts/$NEW/deletion/protection
POST vhosts/missing/deletion/protection
DELETE vhosts/missing/deletion/protection
DELETE vhosts/$NEW
DELETE vhosts/missing

PUT users/$NEW {"password":"$PASSWORD","tags":"monitoring,management","limits":{"max-channels":5},"permissions":{"$V":{"configure":"^a","write":"^b","read":"^c"}}}
= GET users/$NEW?columns=tags,limits,hashing_algorithm
= GET users/$NEW/permissions
PUT users/$NEW {"password":"$PASSWORD","tags":["management"],"limits":{"max-connections":6}}
= GET users/$NEW?columns=tags,limits
PUT users/$NEW {"password":"$PASSWORD","tags":""}
= GET users/$NEW?columns=tags,limits
PUT users/$NEW {"password":"$PASSWORD","administrator":true}
= GET users/$NEW?columns=tags
PUT users/$NEW {"tags":[]}
= GET users/$NEW?columns=tags,password_hash
PUT users/$NEW {"password_hash":"c2FsdHNhbHQ=","hashing_algorithm":"rabbit_password_hashing_sha512","tags":""}
= GET users/$NEW?columns=password_hash,hashing_algorithm
PUT users/$NEW {"password_hash":"","tags":""}
= GET users/$NEW?columns=password_hash,hashing_algorithm
PUT users/$NEW {"password":"$PASSWORD"}
PUT users/$NEW {}
PUT users/$NEW {"password":"$PASSWORD","password_hash":"c2FsdHNhbHQ=","tags":""}
PUT users/$NEW {"password_hash":"not base64","tags":""}
PUT users/$NEW {"password":"$PASSWORD","tags":"","limits":{"unheard-of":1}}
PUT users/$NEW not JSON

PUT permissions/$EMPTY/$NEW {"configure":".*","write":".*","read":".*"}
PUT permissions/$EMPTY/$NEW {"configure":"","write":"","read":""}
= GET permissions/$EMPTY/$NEW
PUT permissions/$EMPTY/$NEW {"configure":".*"}
PUT permissions/$EMPTY/$NEW {"configure":"(","write":"","read":""}
PUT permissions/$EMPTY/missing {"configure":"","write":"","read":""}
PUT permissions/missing/$NEW {"configure":"","write":"","read":""}
DELETE permissions/$EMPTY/$NEW
DELETE permissions/$EMPTY/$IDLE
PUT topic-permissions/$V/$NEW {"exchange":"orders","write":".*","read":".*"}
PUT topic-permissions/$V/$NEW {"exchange":"orders","write":"","read":""}
PUT topic-permissions/$V/$NEW/amq.topic {"exchange":"amq.topic","write":".*","read":".*"}
= GET topic-permissions/$V/$NEW?sort=exchange
PUT topic-permissions/$V/$NEW {"exchange":"orders"}
PUT topic-permissions/$V/missing {"exchange":"orders","write":"","read":""}
PUT topic-permissions/missing/$NEW {"exchange":"orders","write":"","read":""}
DELETE topic-permissions/$V/$NEW/amq.topic
DELETE topic-permissions/$V/$NEW/missing
DELETE topic-permissions/$V/$NEW
DELETE topic-permissions/$V/$IDLE

PUT user-limits/$NEW/max-connections {"value":-1}
= GET user-limits/$NEW
PUT user-limits/$NEW/unheard-of {"value":1}
PUT user-limits/$NEW/max-channels {}
PUT user-limits/missing/max-channels {"value":1}
DELETE user-limits/$NEW/max-connections
DELETE user-limits/$NEW/max-channels
DELETE user-limits/$IDLE/max-channels
DELETE user-limits/missing/max-channels
= GET user-limits/$NEW
DELETE users/$NEW
DELETE users/missing
PUT users/$NEW {"tags":""}
POST users/bulk-delete {"users":["$NEW","$NEW-missing"]}
POST users/bulk-delete {}

PUT vhost-limits/$EMPTY/max-queues {"value":1}
PUT vhost-limits/$EMPTY/max-connections {"value":-1}
= GET vhost-limits/$EMPTY
PUT parameters/vhost-limits/$EMPTY/limits {"value":{"max-connections":7}}
= GET vhost-limits/$EMPTY
PUT parameters/vhost-limits/$EMPTY/limits {"value":{}}
= GET vhost-limits/$EMPTY
PUT vhost-limits/$EMPTY/max-queues {"value":2}
DELETE parameters/vhost-limits/$EMPTY/limits
= GET vhost-limits/$EMPTY
PUT vhost-limits/$EMPTY/unheard-of {"value":1}
PUT vhost-limits/$EMPTY/max-queues {"value":"many"}
PUT vhost-limits/missing/max-queues {"value":1}
DELETE vhost-limits/$EMPTY/max-queues
DELETE vhost-limits/missing/max-queues

PUT parameters/unheard-of/$V/new {"value":{}}
PUT parameters/vhost-limits/$V/limits {}
PUT parameters/vhost-limits/missing/limits {"value":{}}
DELETE parameters/vhost-limits/$V/missing
PUT parameters/policy/$V/other {"value":{"pattern":"^other$","apply-to":"queues","priority":0,"definition":{"max-length":1}}}
PUT global-parameters/$NEW {"value":{"a":1,"b":[2]}}
PUT global-parameters/$NEW {"value":{"b":[]}}
= GET global-parameters/$NEW
PUT global-parameters/$NEW {"value":""}
= GET global-parameters/$NEW
PUT global-parameters/$NEW {}
DELETE global-parameters/$NEW
DELETE global-parameters/missing

PUT policies/$V/new {"pattern":"^new$","apply-to":"queues","priority":5,"definition":{"max-length":1,"message-ttl":1}}
PUT policies/$V/new {"pattern":"","definition":{"alternate-exchange":"amq.fanout"}}
= GET policies/$V/new
PUT policies/$V/new {"pattern":"^new$","definition":{}}
PUT policies/$V/new {"pattern":"^new$","definition":{"unheard-of":1}}
PUT policies/$V/new {"pattern":"(","definition":{"max-length":1}}
PUT policies/$V/new {"definition":{"max-length":1}}
PUT policies/missing/new {"pattern":"^new$","definition":{"max-length":1}}
DELETE policies/$V/new
DELETE policies/$V/missing
PUT operator-policies/$V/new {"pattern":"^new$","apply-to":"queues","priority":5,"definition":{"max-length":1,"message-ttl":1}}
PUT operator-policies/$V/new {"pattern":"^new$","definition":{"expires":1000}}
= GET operator-policies/$V/new
PUT operator-policies/$V/new {"pattern":"^new$","definition":{"dead-letter-exchange":"audit"}}
DELETE operator-policies/$V/new
DELETE operator-policies/$V/missing

PUT exchanges/$V/new {"type":"direct","durable":true}
PUT exchanges/$V/new {"type":"direct","durable":"true","arguments":[]}
PUT exchanges/$V/new {"type":"topic","durable":true}
PUT exchanges/$V/other {"type":"unheard-of"}
PUT exchanges/$V/amq.new {"type":"direct"}
PUT exchanges/missing/new {"type":"direct"}
PUT exchanges/$EMPTY/new {"type":"direct"}
PUT queues/$V/new {"durable":true}
PUT queues/$V/new {"durable":true,"node":"$NODE"}
PUT queues/$V/new {"durable":false}
PUT queues/$V/other {"durable":"perhaps"}
PUT queues/$V/other {"durable":true,"arguments":{"x-max-length":"many"}}
PUT queues/$V/other {"durable":true,"node":"missing"}
PUT queues/$V/amq.new {"durable":true}
PUT queues/missing/new {"durable":true}

POST bindings/$V/e/new/q/new {"routing_key":"a b"}
POST bindings/$V/e/new/e/audit {}
POST bindings/$V/e/new/q/missing {}
POST bindings/$V/e/missing/q/new {}
POST bindings/$V/e/amq.default/q/new {}
POST bindings/missing/e/new/q/new {}
= GET exchanges/$V/new/bindings/source?sort=destination

= POST exchanges/$V/new/publish {"routing_key":"a b","payload":"one","payload_encoding":"string","properties":{}}
= POST exchanges/$V/new/publish {"routing_key":"a b","payload":"/w==","payload_encoding":"base64","properties":{"delivery_mode":2,"timestamp":1,"headers":{"a":[1,"b"]}}}
= POST exchanges/$V/new/publish {"routing_key":"other","payload":"","payload_encoding":"string","properties":[]}
POST exchanges/$V/new/publish {"routing_key":"other"}
POST exchanges/$V/missing/publish {"routing_key":"","payload":"","payload_encoding":"string","properties":{}}
POST exchanges/missing/new/publish {"routing_key":"","payload":"","payload_encoding":"string","properties":{}}
= POST queues/$V/new/get {"count":5,"ackmode":"ack_requeue_true","encoding":"auto"}
= POST queues/$V/new/get {"count":"1","ackmode":"ack_requeue_false","encoding":"base64","truncate":2}
= POST queues/$V/idle/get {"count":1,"ackmode":"ack_requeue_false","encoding":"auto"}
POST queues/$V/new/get {"count":1}
POST queues/$V/missing/get {"count":1,"ackmode":"ack_requeue_false","encoding":"auto"}
POST queues/$V/new/actions {"action":"sync"}
POST queues/$V/missing/actions {"action":"sync"}

DELETE exchanges/$V/new?if-unused=true
DELETE bindings/$V/e/new/q/new/a%2520b
DELETE bindings/$V/e/new/e/audit/~
DELETE bindings/$V/e/new/q/new/missing
DELETE exchanges/$V/new
DELETE exchanges/$V/missing
DELETE exchanges/$V/amq.direct
DELETE queues/$V/new?if-empty=true
DELETE queues/$V/classic?if-unused=true
DELETE queues/$V/new/contents
DELETE queues/$V/missing/contents
DELETE queues/$V/new
DELETE queues/$V/missing

POST queues/quorum/$V/quorum/replicas/add {"node":"missing"}
DELETE queues/quorum/$V/quorum/replicas/delete {"node":"missing"}
POST queues/quorum/replicas/on/$NODE/grow {"vhost_pattern":"^$V$","queue_pattern":".*","strategy":"all"}
DELETE queues/quorum/replicas/on/missing/shrink
POST rebalance/queues

POST definitions {"queues":[{"vhost":"$V","name":"imported","durable":true,"auto_delete":false,"arguments":{}}]}
POST all-configuration {}
POST definitions/$V {"exchanges":[{"name":"imported","type":"direct","durable":true,"auto_delete":false,"arguments":{}}]}
POST definitions/missing {}
POST definitions not JSON
POST login

DELETE connections/missing
DELETE connections/username/$IDLE
DELETE connections/$CONNECTION
DELETE auth/attempts/$NODE
DELETE auth/attempts/$NODE/source
DELETE reset/missing
DELETE reset/$NODE
DELETE reset
`
