package mgmt

import (
	"net/http"
	"slices"

	"github.com/stowmq/stowmq/internal/mgmtapi"
)

type route struct {
	method string
	// path names a segment in braces. If there is a {vhost}, it must exist and
	// be open to the caller.
	path   string
	access access
	cost   cost
	serve  func(*call) error
}

const get, put, patch, post, del = http.MethodGet, http.MethodPut, http.MethodPatch, http.MethodPost, http.MethodDelete

// The first route that matches is taken.
var routes = slices.Concat(apiRoutes, findRoutes, linkRoutes, operatorRoutes, metricsRoutes)

var apiRoutes = []route{
	{get, "/api/overview", management, cheap, getOverview},
	{get, "/api/version", anyone, cheap, getVersion},
	{get, "/api/whoami", management, cheap, getWhoAmI},
	{get, "/api/cluster-name", management, cheap, getClusterName},
	{put, "/api/cluster-name", administrator, cheap, putClusterName},
	{get, "/api/nodes", monitoring, cheap, listNodes},
	{get, "/api/nodes/{node}", monitoring, cheap, getNode},
	{get, "/api/nodes/{node}/memory", monitoring, costly, getMemory},
	{get, "/api/nodes/{node}/memory/relative", monitoring, costly, getRelativeMemory},
	{get, "/api/nodes/{node}/memory/ets", monitoring, cheap, getTableMemory},
	{get, "/api/nodes/{node}/memory/ets/{filter}", monitoring, cheap, getTableMemory},
	{get, "/api/nodes/{node}/memory/ets/{filter}/relative", monitoring, cheap, getTableMemory},
	{del, "/api/reset", administrator, cheap, resetStatistics},
	{del, "/api/reset/{node}", administrator, cheap, resetStatistics},
	{get, "/api/config/effective", administrator, cheap, getEffectiveConfig},
	{get, "/api/extensions", management, cheap, listNothing},
	{get, "/api/deprecated-features", management, cheap, listNothing},
	{get, "/api/deprecated-features/used", management, cheap, listNothing},
	{get, "/api/feature-flags", management, cheap, listFeatureFlags},
	{put, "/api/feature-flags/{flag}/enable", administrator, cheap, enableFeatureFlag},

	{get, "/api/auth", anyone, cheap, getLoginSettings},
	{post, "/api/auth/oauth/begin", anyone, cheap, beginSignIn},
	{post, "/api/auth/oauth/token", anyone, cheap, redeemSignIn},
	{get, "/api/auth/attempts/{node}", monitoring, cheap, listLogins},
	{del, "/api/auth/attempts/{node}", monitoring, cheap, resetLogins},
	{get, "/api/auth/attempts/{node}/source", monitoring, cheap, listLoginsBySource},
	{del, "/api/auth/attempts/{node}/source", monitoring, cheap, resetLogins},
	{get, "/api/auth/hash_password/{password}", administrator, cheap, hashPassword},

	{get, "/api/connections", management, costly, listConnections},
	{get, "/api/connections/username/{user}", management, costly, listConnections},
	{del, "/api/connections/username/{user}", management, costly, closeConnections},
	{get, "/api/connections/{connection}", management, costly, getConnection},
	{del, "/api/connections/{connection}", management, costly, closeConnections},
	{get, "/api/connections/{connection}/channels", management, costly, listChannels},
	{get, "/api/connections/{connection}/sessions", management, costly, listSessions},
	{get, "/api/connections/{connection}/amqp10-links", management, costly, listSessionLinks},
	{get, "/api/amqp10-links", management, costly, listSessionLinks},
	{get, "/api/vhosts/{vhost}/connections", management, costly, listConnections},
	{get, "/api/vhosts/{vhost}/channels", management, costly, listChannels},
	{get, "/api/channels", management, costly, listChannels},
	{get, "/api/channels/{channel}", management, costly, getChannel},
	{get, "/api/consumers", management, costly, listConsumers},
	{get, "/api/consumers/{vhost}", observer, costly, listConsumers},

	{get, "/api/exchanges", management, costly, listExchanges},
	{get, "/api/exchanges/{vhost}", management, costly, listExchanges},
	{get, "/api/exchanges/{vhost}/{exchange}", management, cheap, getExchange},
	{put, "/api/exchanges/{vhost}/{exchange}", management, cheap, putExchange},
	{patch, "/api/exchanges/{vhost}/{exchange}", management, cheap, patchExchange},
	{del, "/api/exchanges/{vhost}/{exchange}", management, cheap, deleteExchange},
	{post, "/api/exchanges/{vhost}/{exchange}/publish", management, costly, publish},
	{get, "/api/exchanges/{vhost}/{exchange}/bindings/source", management, costly, listBindingsFromExchange},
	{get, "/api/exchanges/{vhost}/{exchange}/bindings/destination", management, costly, listBindingsToExchange},

	{get, "/api/queues", management, costly, listQueues},
	{get, "/api/queues/detailed", management, costly, listQueues},
	{get, "/api/queues/{vhost}", management, costly, listQueues},
	{get, "/api/queues/{vhost}/{queue}", management, costly, getQueue},
	{put, "/api/queues/{vhost}/{queue}", management, cheap, putQueue},
	{patch, "/api/queues/{vhost}/{queue}", management, cheap, patchQueue},
	{del, "/api/queues/{vhost}/{queue}", management, cheap, deleteQueue},
	{del, "/api/queues/{vhost}/{queue}/contents", management, cheap, purgeQueue},
	{post, "/api/queues/{vhost}/{queue}/get", management, costly, getMessages},
	{post, "/api/queues/{vhost}/{queue}/actions", administrator, cheap, actOnQueue},
	{get, "/api/queues/{vhost}/{queue}/messages", management, cheap, browseMessages}, // which takes its slot itself
	{get, "/api/queues/{vhost}/{queue}/messages/{id}", management, costly, getMessage},
	{del, "/api/queues/{vhost}/{queue}/messages/{id}", management, costly, removeMessage},
	{get, "/api/queues/{vhost}/{queue}/messages/{id}/body", management, costly, getMessageBody},
	{post, "/api/queues/{vhost}/{queue}/replay", management, lengthy, replayMessages},
	{post, "/api/queues/{vhost}/{queue}/redrive", management, lengthy, redriveMessages},
	{get, "/api/queues/{vhost}/{queue}/bindings", management, costly, listBindingsToQueue},

	{get, "/api/queues/quorum/{vhost}/{queue}/status", management, cheap, getQuorumStatus},
	{post, "/api/queues/quorum/{vhost}/{queue}/replicas/add", administrator, cheap, addMember},
	{del, "/api/queues/quorum/{vhost}/{queue}/replicas/delete", administrator, cheap, deleteMember},
	{post, "/api/queues/quorum/replicas/on/{node}/grow", administrator, costly, growQueues},
	{del, "/api/queues/quorum/replicas/on/{node}/shrink", administrator, costly, shrinkQueues},
	{post, "/api/rebalance/queues", administrator, costly, rebalanceQueues},

	{get, "/api/bindings", management, costly, listBindings},
	{get, "/api/bindings/{vhost}", management, costly, listBindings},
	{get, "/api/bindings/{vhost}/e/{source}/{kind}/{destination}", management, costly, listBindingsBetween},
	{post, "/api/bindings/{vhost}/e/{source}/{kind}/{destination}", management, cheap, postBinding},
	{get, "/api/bindings/{vhost}/e/{source}/{kind}/{destination}/{key}", management, cheap, getBinding},
	{del, "/api/bindings/{vhost}/e/{source}/{kind}/{destination}/{key}", management, cheap, deleteBinding},

	{get, "/api/vhosts", management, costly, listVHosts},
	{get, "/api/vhosts/{vhost}", administrator, cheap, getVHost},
	{put, "/api/vhosts/{name}", administrator, cheap, putVHost},
	{del, "/api/vhosts/{vhost}", administrator, cheap, deleteVHost},
	{post, "/api/vhosts/{vhost}/start/{node}", administrator, cheap, startVHost},
	{post, "/api/vhosts/{vhost}/deletion/protection", administrator, cheap, protectVHost},
	{del, "/api/vhosts/{vhost}/deletion/protection", administrator, cheap, protectVHost},
	{get, "/api/vhosts/{vhost}/permissions", administrator, cheap, listPermissions},
	{get, "/api/vhosts/{vhost}/topic-permissions", administrator, cheap, listTopicPermissions},

	{get, "/api/users", administrator, costly, listUsers},
	{get, "/api/users/without-permissions", administrator, costly, listUsersWithoutPermissions},
	{post, "/api/users/bulk-delete", administrator, cheap, deleteUsers},
	{get, "/api/users/{user}", administrator, cheap, getUser},
	{put, "/api/users/{user}", administrator, cheap, putUser},
	{del, "/api/users/{user}", administrator, cheap, deleteUser},
	{get, "/api/users/{user}/permissions", administrator, cheap, listPermissions},
	{get, "/api/users/{user}/topic-permissions", administrator, cheap, listTopicPermissions},

	{get, "/api/permissions", administrator, costly, listPermissions},
	{get, "/api/permissions/{vhost}/{user}", administrator, cheap, getPermission},
	{put, "/api/permissions/{vhost}/{user}", administrator, cheap, putPermission},
	{del, "/api/permissions/{vhost}/{user}", administrator, cheap, deletePermission},
	{get, "/api/topic-permissions", administrator, costly, listTopicPermissions},
	{get, "/api/topic-permissions/{vhost}/{user}", administrator, cheap, getTopicPermissions},
	{put, "/api/topic-permissions/{vhost}/{user}", administrator, cheap, putTopicPermission},
	{del, "/api/topic-permissions/{vhost}/{user}", administrator, cheap, deleteTopicPermissions},
	{get, "/api/topic-permissions/{vhost}/{user}/{exchange}", administrator, cheap, getTopicPermissions},
	{put, "/api/topic-permissions/{vhost}/{user}/{exchange}", administrator, cheap, putTopicPermission},
	{del, "/api/topic-permissions/{vhost}/{user}/{exchange}", administrator, cheap, deleteTopicPermissions},

	{get, "/api/policies", management, costly, userPolicies.list},
	{get, "/api/policies/{vhost}", management, costly, userPolicies.list},
	{get, "/api/policies/{vhost}/{name}", policymaker, cheap, userPolicies.get},
	{put, "/api/policies/{vhost}/{name}", policymaker, cheap, userPolicies.put},
	{del, "/api/policies/{vhost}/{name}", policymaker, cheap, userPolicies.delete},
	{get, "/api/operator-policies", management, costly, operatorPolicies.list},
	{get, "/api/operator-policies/{vhost}", management, costly, operatorPolicies.list},
	{get, "/api/operator-policies/{vhost}/{name}", administrator, cheap, operatorPolicies.get},
	{put, "/api/operator-policies/{vhost}/{name}", administrator, cheap, operatorPolicies.put},
	{del, "/api/operator-policies/{vhost}/{name}", administrator, cheap, operatorPolicies.delete},

	{get, "/api/parameters", policymaker, costly, listParameters},
	{get, "/api/parameters/{component}", policymaker, costly, listParameters},
	{get, "/api/parameters/{component}/{vhost}", policymaker, costly, listParameters},
	{get, "/api/parameters/{component}/{vhost}/{name}", policymaker, cheap, getParameter},
	{put, "/api/parameters/{component}/{vhost}/{name}", policymaker, cheap, putParameter},
	{del, "/api/parameters/{component}/{vhost}/{name}", policymaker, cheap, deleteParameter},
	{get, "/api/global-parameters", policymaker, costly, listGlobalParameters},
	{get, "/api/global-parameters/{name}", policymaker, cheap, getGlobalParameter},
	{put, "/api/global-parameters/{name}", policymaker, cheap, putGlobalParameter},
	{del, "/api/global-parameters/{name}", policymaker, cheap, deleteGlobalParameter},

	{get, "/api/vhost-limits", management, cheap, listVHostLimits},
	{get, "/api/vhost-limits/{vhost}", observer, cheap, listVHostLimits},
	{put, "/api/vhost-limits/{vhost}/{name}", administrator, cheap, putLimit},
	{del, "/api/vhost-limits/{vhost}/{name}", administrator, cheap, deleteLimit},
	{get, "/api/user-limits", management, cheap, listUserLimits},
	{get, "/api/user-limits/{user}", management, cheap, listUserLimits},
	{put, "/api/user-limits/{user}/{name}", administrator, cheap, putLimit},
	{del, "/api/user-limits/{user}/{name}", administrator, cheap, deleteLimit},

	{get, mgmtapi.EventsPath, administrator, costly, listEvents},
	{get, "/api/definitions", administrator, costly, exportDefinitions},
	{post, "/api/definitions", administrator, costly, importDefinitions},
	{get, "/api/definitions/{vhost}", administrator, costly, exportDefinitions},
	{post, "/api/definitions/{vhost}", administrator, costly, importDefinitions},
	{get, "/api/all-configuration", administrator, costly, exportDefinitions},
	{post, "/api/all-configuration", administrator, costly, importDefinitions},
	{get, "/api/backup", administrator, cheap, getBackup}, // it has a limit of its own
	{post, "/api/queues/{vhost}/{queue}/restore", administrator, lengthy, restoreQueue},

	{get, "/api/durability", management, costly, checkDurability},
	{get, "/api/durability/{vhost}", management, costly, checkDurability},

	{get, "/api/aliveness-test/{vhost}", management, cheap, testAliveness},
	{get, "/api/healthchecks/node", management, cheap, checkStore},
	{get, "/api/healthchecks/node/{node}", management, cheap, checkNamedStore},
	{get, "/api/health/checks/alarms", management, cheap, checkAlarms},
	{get, "/api/health/checks/local-alarms", management, cheap, checkLocalAlarms},
	{get, "/api/health/checks/virtual-hosts", management, cheap, checkStore},
	{get, "/api/health/checks/is-in-service", anyone, cheap, checkService},
	{get, "/api/health/checks/metadata-store/initialized", management, cheap, checkStore},
	{get, "/api/health/checks/metadata-store/initialized/with-data", management, cheap, checkStoreHasData},
	{get, "/api/health/checks/node-is-quorum-critical", management, costly, checkQuorumCritical},
	{get, "/api/health/checks/node-is-mirror-sync-critical", management, costly, checkQuorumCritical},
	{get, "/api/health/checks/quorum-queues-without-elected-leaders", management, costly, checkLeaders},
	{get, "/api/health/checks/quorum-queues-without-elected-leaders/all-vhosts", management, costly, checkLeaders},
	{get, "/api/health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/{pattern}", management, costly, checkLeaders},
	{get, "/api/health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}", management, costly, checkLeaders},
	{get, "/api/health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}/pattern/{pattern}", management, costly, checkLeaders},
	{get, "/api/health/checks/below-node-connection-limit", anyone, cheap, checkConnectionRoom},
	{get, "/api/health/checks/ready-to-serve-clients", anyone, cheap, checkReadiness},
	{get, "/api/health/checks/reached-target-cluster-size", anyone, costly, checkClusterSize},
	{get, "/api/health/checks/port-listener/{port}", management, cheap, checkPort},
	{get, "/api/health/checks/protocol-listener/{protocols}", management, cheap, checkProtocols},
	{get, "/api/health/checks/certificate-expiration/{within}/{unit}", management, cheap, checkCertificates},

	{get, "/debug/pprof", administrator, cheap, listProfiles},
	{get, "/debug/pprof/{profile}", administrator, cheap, getProfile},
}
