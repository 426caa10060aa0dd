version: 1

grants:
  support: [get_*, refund]

rules:
  - name: small-refunds
    tools: [refund]
    when: args.amount > 0 && args.amount <= 100
    decision: allow

  - name: large-refunds
    tools: [refund]
    when: args.amount > 1000
    decision: require_approval
    stages:
      - roles: [finance]
        count: 2
    ttl: 4h

quotas:
  - name: daily-refunds
    tools: [refund]
    sum: args.amount
    max: 2500
    window: 1d
    per: [user]
...
