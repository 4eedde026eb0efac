"""Stands in for rules_java, which Bazel would download although nothing here is Java."""

JDK_BUILD_TEMPLATE = ""
