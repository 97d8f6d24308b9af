"""Faults on the real sandbox. It is a package so that its fleet ends with its last test."""
