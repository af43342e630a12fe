"""Merges near-duplicate tokens, so that later layers do less work.

This is bipartite token merging (Bolya et al., ICLR 2023) with Ward's cost in place of key similarity: a merge
is cheap if it adds little squared error, so walls and floors merge while a small odd object stays whole.
"""

import torch
from torch import Tensor


def merge_tokens(tokens: Tensor, sizes: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Folds `count` even-numbered tokens of one picture into their nearest odd-numbered ones.

    Takes (N, C) tokens and the patches behind each. Returns the same for the N - count that remain, and the
    new position of each old token.
    """
    evens, odds, even_sizes, odd_sizes = tokens[::2], tokens[1::2], sizes[::2], sizes[1::2]
    distances = (evens * evens).sum(1, keepdim=True) + (odds * odds).sum(1) - 2 * (evens @ odds.T)
    costs, nearest = (distances / (1 / even_sizes[:, None] + 1 / odd_sizes)).min(dim=1)
    order = costs.topk(len(evens), largest=False).indices
    folded, kept = order[:count], order[count:]

    # A small matrix product stands in for scatter-add, which runtimes do slowly.
    receives = torch.arange(len(odds))[:, None] == nearest.index_select(0, folded)
    shares = receives.to(tokens.dtype) * even_sizes.index_select(0, folded)
    grown = odd_sizes + shares.sum(1)
    merged = odds * (odd_sizes / grown)[:, None] + (shares / grown[:, None]) @ evens.index_select(0, folded)

    rank = order.topk(len(evens), largest=False).indices
    even_places = torch.where(rank < count, len(kept) + nearest, rank - count)
    places_by_parity = torch.cat([even_places, len(kept) + torch.arange(len(odds))])
    positions = torch.arange(len(tokens))
    return (
        torch.cat([evens.index_select(0, kept), merged]),
        torch.cat([even_sizes.index_select(0, kept), grown]),
        places_by_parity.index_select(0, positions // 2 + positions % 2 * len(evens)),
    )
