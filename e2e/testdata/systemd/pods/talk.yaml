# Its apps write to both streams, and db fails when it is told to.
exitPolicy: onAnyFailure
volumes: [{name: v, hostPath: {path: /tmp/v}}]
apps:
- name: db
  rootfs: /files/rootfs
  volumeMounts: [{name: v, mountPath: /v}]
  command: [sh, -c, 'echo ready; echo warns >&2; echo "<3>breaks" >&2; until [ -e /v/talk.fail ]; do sleep 0.5; done; exit 7']
- name: web
  rootfs: /files/rootfs
  command: [sh, -c, 'echo old; exec sleep 999']
