.PHONY: run-cluster

CLUSTER_DIR ?= ./data/cluster
CLUSTER_PEERS := n0=127.0.0.1:25672,n1=127.0.0.1:25673,n2=127.0.0.1:25674

run-cluster: build ## Build and serve three nodes on loopback: AMQP on 5672-5674, HTTP on 15672-15674
	@mkdir -p $(CLUSTER_DIR)
	@test -s $(CLUSTER_DIR)/secret || (umask 077; od -An -N32 -tx1 /dev/urandom | tr -d ' \n' > $(CLUSTER_DIR)/secret)
	@pids=; trap 'kill $$pids 2>/dev/null; wait' TERM; trap wait INT; \
	for i in 0 1 2; do \
		bin/stowmq serve --node-name n$$i --data-dir $(CLUSTER_DIR)/n$$i \
			--peers $(CLUSTER_PEERS) --cluster-secret-file $(CLUSTER_DIR)/secret \
			--amqp-addr 127.0.0.1:$$((5672 + i)) --http-addr 127.0.0.1:$$((15672 + i)) & \
		pids="$$pids $$!"; \
	done; \
	wait
