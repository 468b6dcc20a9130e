# The pod of an image. It writes only under /tmp, so it runs as any user and with a read-only root.
name: shop
restartPolicy: OnFailure
maxRestarts: 10
withinSeconds: 60
# An image that is built on this one can add its own services there.
include: [pod.d/*.yaml]
apps:
- name: setup
  role: init
  command: [busybox, cp, -R, /srv/site, /tmp/]
  umask: "022"
- name: worker
  replicas: 2
  command: [busybox, httpd, -f, -h, /tmp/site, -p, "127.0.0.1:900$(PODINIT_INDEX)"]
  after: [redis]
  readinessProbe:
    exec: {command: [busybox, wget, -Y, "off", -q, -O, /dev/null, "http://127.0.0.1:900$(PODINIT_INDEX)/"]}
- name: nginx
  command: [nginx, -e, stderr, -c, /etc/shop/nginx.conf, -g, "daemon off;"]
  after: [worker]
  readinessProbe: {tcpSocket: {port: 8080}}
  lifecycle: {stopSignal: QUIT}
- name: backup
  schedule: $(BACKUP_SCHEDULE)
  timeZone: Europe/Berlin
  command: [busybox, tar, -czf, /tmp/backup.tar.gz, -C, /tmp, site]
  umask: "077"
  env:
    BACKUP_SCHEDULE: {default: "30 2 * * *"}
