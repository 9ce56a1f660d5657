"""The operators on float32 and plain int32, each in TFLite Micro's order of operations."""
