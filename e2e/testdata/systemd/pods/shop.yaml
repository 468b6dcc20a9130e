# Each app adds its name to /tmp/v/POD.stops as it stops. The client is slow to, and must be first.
volumes: [{name: v, hostPath: {path: /tmp/v}}]
apps:
- name: db
  rootfs: /files/rootfs
  volumeMounts: [{name: v, mountPath: /v}]
  command: [sh, /v/app.sh, db]
- name: client
  after: [db]
  rootfs: /files/rootfs
  volumeMounts: [{name: v, mountPath: /v}]
  command: [sh, /v/app.sh, client]
