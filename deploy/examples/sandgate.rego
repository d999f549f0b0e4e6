# An example policy for Open Policy Agent 1.0 or later. Serve it with
#   opa run --server --addr 127.0.0.1:8181 sandgate.rego
# and give the broker
#   authorization: {provider: {opa: "http://127.0.0.1:8181/v1/data/sandgate/decision"}}
package sandgate

grants := {
	"agent": {
		"sandbox": {"*"},
		"tool": {"exec", "shell", "code", "read_file", "write_file"},
		"profile": {"default"},
	},
	"guest": {"tool": {"upload"}},
}

# Without a default, a request that no rule matches would be a failure and not a denial.
default decision := {"allow": false}

decision := {"allow": false, "reason": "Your account is suspended."} if {
	input.principal.attributes.suspended == "true"
} else := {"allow": true} if {
	input.target in grants[input.principal.role][input.resource]
}
