# redis, then a migration, then a web server. They stop in the reverse, so the
# server finishes its requests while redis is still up.
securityContext: {runAsUser: 65534, runAsGroup: 65534}
volumes:
  - {name: conf, hostPath: {path: nginx.conf, type: File}}
apps:
  - name: redis
    command: [redis-server, --bind, 127.0.0.1, --save, "", --loglevel, warning]
    readinessProbe: {tcpSocket: {port: 6379}}
  - name: migrate
    role: init
    after: [redis]
    command: [redis-cli, -e, set, schema, "2"]
  - name: web
    after: [redis]
    command: [nginx, -e, stderr, -c, /conf/nginx.conf]
    volumeMounts: [{name: conf, mountPath: /conf/nginx.conf, readOnly: true}]
    readinessProbe: {httpGet: {port: 8080, path: /healthz}}
    lifecycle: {stopSignal: SIGQUIT} # nginx drains on QUIT
