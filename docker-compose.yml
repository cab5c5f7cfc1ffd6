# docker compose up --build --scale worker=3
#
# A publisher replays river's bundled Shuttle data into Kafka. `daemon` learns it alone, with its
# checkpoint on a volume; the `worker`s learn it as one group, with no disk. `serve` answers
# with the daemon's latest model, given the token that `docker compose exec serve cat token` shows.
name: streamlearn

x-streamlearn: &streamlearn
  build: .
  init: true
  depends_on:
    topic:
      condition: service_completed_successfully

x-environment: &environment
  STREAMLEARN_BOOTSTRAP_SERVER: kafka:19092
  STREAMLEARN_TOPIC: shuttle
  STREAMLEARN_LABEL: anomaly

services:
  kafka:
    image: &kafka apache/kafka:4.3.1
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - kafka:/var/lib/kafka/data
    # Any setting given here replaces the image's whole default file.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://localhost:19093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, kafka:19092, --list]
      interval: 10s
      timeout: 20s
      retries: 10

  topic:
    image: *kafka
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
      --create --if-not-exists --topic shuttle --partitions 4
    depends_on:
      kafka:
        condition: service_healthy

  publisher:
    <<: *streamlearn
    command:
      - sh
      - -c
      - exec streamlearn publish "$$(python -c 'from river import datasets; print(datasets.Shuttle().path)')"
    environment:
      <<: *environment
      STREAMLEARN_RATE: 200

  daemon:
    <<: *streamlearn
    command: streamlearn consume --checkpoint shuttle.ckpt --predictions-topic shuttle-predictions
    environment:
      <<: *environment
      STREAMLEARN_METRICS_HOST: 0.0.0.0
      STREAMLEARN_METRICS_PORT: 9464
    ports:
      - 127.0.0.1:9464:9464
    volumes:
      - checkpoints:/data
    restart: on-failure

  serve:
    <<: *streamlearn
    # Inside its container it must listen beyond loopback, and so needs a token.
    command:
      - sh
      - -c
      - >-
        umask 077;
        test -s token || python -c 'import secrets; print(secrets.token_hex())' > token;
        exec streamlearn serve shuttle.ckpt --token-file token
    environment:
      STREAMLEARN_HOST: 0.0.0.0
      STREAMLEARN_PORT: 8000
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - checkpoints:/data
    restart: on-failure

  worker:
    <<: *streamlearn
    command: streamlearn consume --group shuttle
    environment: *environment
    restart: on-failure

volumes:
  checkpoints:
  kafka:
