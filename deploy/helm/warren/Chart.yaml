apiVersion: v2
name: warren
description: A clustered AMQP 0-9-1 broker that RabbitMQ's clients use unchanged
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
