"""The network as a DAG of layers: shapes, parameters, receptive fields and lints."""
