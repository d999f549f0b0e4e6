# Sandgate's configuration. After a change: systemctl reload sandgate-broker
# A sandgate.local.yaml beside this file is merged over it.
schema_version: 1

# The broker always listens on /var/lib/sandgate/broker.sock. For callers over TCP too:
# listen: {nng: "tcp://127.0.0.1:7700", grpc: "127.0.0.1:7701", http: "127.0.0.1:7702"}

# Jobs run only where a cgroup holds their limits. A host with cgroup v1 needs best_effort.
enforcement: strict

# The user sandgate is the owner, and has every right. Others need a token:
#   sudo -u sandgate sandgate --state /var/lib/sandgate token create --name NAME --role agent
authorization:
  roles:
    agent:
      sandbox: {allow: true}
      tools: {allow: "*"}
      profiles: {allow: [default]}
