"""A client of NVIDIA's cudnn-frontend, which binds by dlsym.

It calls a convolution and a fused graph three times each. With the argument `autotune` it first
runs each of the convolution's first four plans twice.
"""

import sys

import cudnn

DATA = 1 << 20
HALF, FLOAT = cudnn.data_type.HALF, cudnn.data_type.FLOAT


def build(handle, fused):
    graph = cudnn.pygraph(
        handle=handle, io_data_type=HALF, intermediate_data_type=FLOAT, compute_data_type=FLOAT
    )
    x = graph.tensor(dim=[8, 64, 28, 28], stride=[50176, 1, 1792, 64], uid=1)
    w = graph.tensor(dim=[64, 64, 3, 3], stride=[576, 1, 192, 64], uid=2)
    y = graph.conv_fprop(x, w, padding=[1, 1], stride=[1, 1], dilation=[1, 1])
    if fused:
        bias = graph.tensor(dim=[1, 64, 1, 1], stride=[64, 1, 64, 64], uid=4)
        y = graph.relu(graph.bias(y, bias))
    y.set_output(True).set_data_type(HALF).set_uid(3)
    graph.validate()
    graph.build_operation_graph()
    graph.create_execution_plans([cudnn.heur_mode.A])
    graph.check_support()
    graph.build_plans()
    return graph


handle = cudnn.create_handle()
plain, fused = build(handle, fused=False), build(handle, fused=True)
buffers = dict.fromkeys([1, 2, 3, 4], DATA)
if sys.argv[1:] == ["autotune"]:
    for index in range(1, 4):
        plain.build_plan_at_index(index)
    for index in (0, 0, 1, 1, 2, 2, 3, 3):
        plain.execute_plan_at_index(buffers, DATA, index, handle=handle)
for _ in range(3):
    plain.execute_plan_at_index(buffers, DATA, 0, handle=handle)
    fused.execute(buffers, DATA, handle=handle)
