from .panel import Section


class TransferSection(Section):
    def __init__(self, panel, placeholder):
        super().__init__(panel, placeholder, "Transfer")
