from .panel import Section


class BatchSection(Section):
    def __init__(self, panel, placeholder):
        super().__init__(panel, placeholder, "Batch")
