volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
apps: [{name: a, rootfs: /files/rootfs, command: ["true"]}]
