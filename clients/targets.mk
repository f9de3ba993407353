.PHONY: test-ansible

test-ansible: ## Run every module of Ansible's community.rabbitmq against the broker
	GO=$(GO) clients/ansible/run $(TESTFLAGS)
