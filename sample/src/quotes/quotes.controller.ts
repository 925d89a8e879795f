import {
  Body,
  Controller,
  Get,
  NotFoundException,
  Param,
  ParseIntPipe,
  Post,
} from '@nestjs/common';
import { ItemPipe } from '../item.pipe.js';
import { Database } from '../storage/database.js';
import type { Quote } from './pricing.js';

@Controller('quotes')
export class QuotesController {
  constructor(private readonly database: Database) {}

  @Post()
  async create(@Body(ItemPipe) item: string): Promise<Quote> {
    const [quote] = await this.database.query<Quote>(
      'INSERT INTO quotes (item) VALUES ($1) RETURNING *',
      item,
    );
    return quote!;
  }

  @Get(':id')
  async find(@Param('id', ParseIntPipe) id: number): Promise<Quote> {
    const [quote] = await this.database.query<Quote>('SELECT * FROM quotes WHERE id = $1', id);
    if (!quote) throw new NotFoundException();
    return quote;
  }
}
