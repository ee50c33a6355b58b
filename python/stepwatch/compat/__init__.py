"""Other tools' interfaces, on top of ours.

Users reach them as `stepwatch.mstx`, `stepwatch.npu_utils` and MindIO's functions in
`stepwatch.repair`, and `stepwatch.torch.watch` routes torch_npu's annotations through here. Nothing
else of stepwatch imports this package.
"""
