"""What users and other releases rely on, and whether a change breaks it."""

# "field fabricscope.wire.Plan.version" to "1 uint64". It is empty where only the name counts.
Surface = dict[str, str]
