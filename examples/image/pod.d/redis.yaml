# podman run -e EMBEDDED_REDIS=true IMAGE
apps:
- name: redis
  enabled: $(EMBEDDED_REDIS)
  command: [redis-server, --bind, 127.0.0.1, --port, $(REDIS_PORT), --dir, /tmp]
  readinessProbe: {tcpSocket: {port: $(REDIS_PORT)}}
  env:
    EMBEDDED_REDIS: {default: false}
    REDIS_PORT: {default: 6379}
